"""Chooses the characters and words of a vocabulary from a sample of text."""

from collections import Counter
from pathlib import Path

import numpy as np

from pipeline.text.chars import Chars, to_string
from pipeline.tokens.boundaries import LONGEST_WORD, Boundaries, fit_lexicon
from pipeline.tokens.vocabulary import FIRST_CHARACTER, LEXICON, write_tokenizer
from pipeline.workspace.storage import write_json

_FEWEST_USES_OF_CHARACTER, _FEWEST_USES_OF_WORD = 2, 50
_MOST_CHARACTERS = 0.75  # of the room, where there are words to take the rest


def fit_tokenizer(texts: Chars, size: int, folder: Path, words: bool = True) -> int:
    """Returns the size of the vocabulary, which is at most `size`."""
    lexicon = fit_lexicon(texts) if words else {}
    frequent = _frequent_words(texts, Boundaries(lexicon)) if words else []
    counts, room = np.bincount(texts.codes), size - FIRST_CHARACTER
    most = min(max(room - len(frequent), int(_MOST_CHARACTERS * room)), (counts >= _FEWEST_USES_OF_CHARACTER).sum())
    characters = [chr(code) for code in np.argsort(-counts, kind="stable")[:most]]
    spelled = filter(set(characters).issuperset, frequent)
    size = write_tokenizer([*characters, *spelled][:room], folder)
    write_json(folder / LEXICON, lexicon)
    return size


def _frequent_words(texts: Chars, boundaries: Boundaries) -> list[str]:
    """In their own script. Numbers are left to be spelled."""
    starts = np.flatnonzero(boundaries.marks(texts))
    lengths = np.diff(starts, append=len(texts.codes))
    text, fitting = to_string(texts.codes), (lengths > 1) & (lengths <= LONGEST_WORD)
    counts = Counter(text[start : start + n] for start, n in zip(starts[fitting], lengths[fitting], strict=True))
    return [word for word, count in counts.most_common() if count >= _FEWEST_USES_OF_WORD and word.isalpha()]
