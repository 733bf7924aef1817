"""Spreads what a spaCy pipeline says of words over their characters."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from pipeline.annotate.finding import describe, folder_of
from pipeline.annotate.tags import COLUMNS, ENTITY, IN_ENTITY, IN_PHRASE, MARKS, NO_ENTITY, POS, PROPER_NOUN, RELATION
from pipeline.text import views
from pipeline.text.chars import Chars
from pipeline.tokens.boundaries import Boundaries
from pipeline.tokens.vocabulary import SENTENCE_START, WORD_START

_CHARACTERS_AT_ONCE = 200  # and on to the end of the sentence, if that comes soon
_JOINING = ("compound", "name", "flat", "clf", "mark:clf")  # relations that make a phrase of two neighbours
_LONGEST_PHRASE = 8


class Tagger:
    def __init__(self, name: str) -> None:
        import spacy
        from thinc.api import use_ops

        with use_ops("numpy", use_blis=False):  # numpy's own matrix product is the faster
            self._pipeline = spacy.load(folder_of(name))
        self._codes = {c: {label: i for i, label in enumerate(own, 1)} for c, own in describe(name)[1].items()}
        self._sentences = Boundaries({})

    def __call__(self, texts: list[str]) -> list[np.ndarray]:
        """For each text, [characters, 4]."""
        chars = Chars.of(texts, views.verbatim())
        tags = np.zeros((len(chars.codes), len(COLUMNS)), np.uint8)
        tags[:, MARKS] = self._sentences.marks(chars) & SENTENCE_START
        # The tagger has learnt from Simplified text, with its case and full-width punctuation.
        folded = views.folded()[chars.codes]
        is_han = (chars.codes >= 0x3400) & (folded >= 0x3400) & (folded < 0xA000)
        (text,) = Chars.joined([np.where(is_han, folded, chars.codes)]).strings()
        pieces = [piece for own in pairwise(chars.offsets.tolist()) for piece in _pieces(text, tags[:, MARKS], *own)]
        for (start, end), parsed in zip(
            pieces, self._pipeline.pipe((text[a:b] for a, b in pieces), batch_size=16), strict=True
        ):
            self._spread(parsed, tags[start:end])
        return np.split(tags, chars.offsets[1:-1]) if texts else []

    def _spread(self, parsed: Any, tags: np.ndarray) -> None:
        phrase_start = 0
        for word in parsed:
            own = tags[word.idx : word.idx + len(word)]
            own[:, POS] = self._codes["pos"].get(word.tag_, 0)
            own[:, RELATION] = self._codes["relation"].get(word.dep_, 0)
            own[:, ENTITY] = self._codes["entity"].get(word.ent_type_ or NO_ENTITY, 0)
            own[:, MARKS] |= PROPER_NOUN * (word.pos_ == "PROPN")
            own[0, MARKS] |= WORD_START
            if word.i and _joins(parsed[word.i - 1], word) and word.idx + len(word) - phrase_start <= _LONGEST_PHRASE:
                own[0, MARKS] |= IN_PHRASE
            else:
                phrase_start = word.idx
        for entity in parsed.ents:
            tags[entity.start_char + 1 : entity.end_char, MARKS] |= IN_ENTITY


def _joins(first: Any, second: Any) -> bool:
    return any(a.head == b and a.dep_.startswith(_JOINING) for a, b in ((first, second), (second, first)))


def _pieces(text: str, marks: np.ndarray, start: int, end: int) -> Iterator[tuple[int, int]]:
    """A few sentences each, and never parts of two lines."""
    while start < end:
        stop = min(end, start + 4 * _CHARACTERS_AT_ONCE)
        later = np.flatnonzero(marks[start + _CHARACTERS_AT_ONCE : stop] & SENTENCE_START)
        stop = start + _CHARACTERS_AT_ONCE + int(later[0]) if len(later) else stop
        stop = text.find("\n", start, stop) + 1 or stop
        yield start, stop
        start = stop
