"""Stored characters as other tokens: joined into words, or in the ids of another vocabulary."""

from functools import cache
from itertools import pairwise

import numpy as np

from pipeline.tokens.vocabulary import FIRST_BYTE, FIRST_CHARACTER
from training.data.shards import Text


class Words:
    def __init__(self, pieces: list[str]) -> None:
        ids = {piece: index for index, piece in enumerate(pieces, FIRST_CHARACTER)}
        self._ids = {tuple(map(ids.get, word)): index for word, index in ids.items() if len(word) > 1}

    def join(self, text: Text) -> tuple[np.ndarray, np.ndarray]:
        """A word that the vocabulary lacks stays in characters. Also gives where in the text each token starts."""
        tokens, kept = text.tokens.copy(), np.ones(len(text.tokens), bool)
        spelled = text.tokens.tolist()
        for start, end in pairwise(np.flatnonzero(text.marks).tolist()):
            if end - start > 1 and (word := self._ids.get(tuple(spelled[start:end]))):
                tokens[start], kept[start + 1 : end] = word, False
        return tokens[kept], np.flatnonzero(kept)


class Translation:
    """Each workspace has a tokenizer of its own. This gives one's text as the other would have stored it."""

    def __init__(self, theirs: list[str], ours: list[str]) -> None:
        self._bytes = [*(bytes([byte]) for byte in range(256)), *(piece.encode() for piece in theirs)]
        self._ids = {piece.encode(): index for index, piece in enumerate(ours, FIRST_CHARACTER)}
        self._respelled = cache(self._respell)

    def _respell(self, character: tuple[int, ...]) -> tuple[int, ...]:
        if character[0] < FIRST_BYTE:
            return character
        utf8 = b"".join(self._bytes[token - FIRST_BYTE] for token in character)
        return (self._ids[utf8],) if utf8 in self._ids else tuple(FIRST_BYTE + byte for byte in utf8)

    def __call__(self, text: Text) -> Text:
        follows = (text.tokens - FIRST_BYTE) >> 6 == 0b10  # a byte that goes on with a character
        starts, tokens = np.union1d([0], np.flatnonzero(~follows)), text.tokens.tolist()
        spelled = [self._respelled(tuple(tokens[a:b])) for a, b in pairwise([*starts.tolist(), len(tokens)])]
        lengths = np.array([len(character) for character in spelled])
        marks = np.zeros(lengths.sum(), np.uint8)
        marks[np.cumsum(lengths) - lengths] = text.marks[starts]
        return Text(np.array([token for character in spelled for token in character]), marks)
