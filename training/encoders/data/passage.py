"""A stretch of one document, with what is known of each character."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pipeline.annotate.tags import COLUMNS, IN_ENTITY, IN_PHRASE, MARKS
from pipeline.tokens.vocabulary import SENTENCE_START, WORD_START

STARTS = WORD_START | SENTENCE_START
_LONGEST_UNIT = 16  # that a passage's edge is moved for


@dataclass(slots=True)
class Passage:
    text: str
    tags: np.ndarray  # [characters, 4], as pipeline/annotate/tags.py has them
    document: Hashable = None  # the same for all passages of one
    is_last: bool = False  # its document ends with it

    @classmethod
    def of(cls, text: str, marks: np.ndarray | int = WORD_START, document: Hashable = None) -> Passage:
        tags = np.zeros((len(text), len(COLUMNS)), np.uint8)
        tags[:, MARKS] = marks
        return cls(text, tags, document)

    def __len__(self) -> int:
        return len(self.text)

    def __getitem__(self, part: slice) -> Passage:
        is_last = self.is_last and part.indices(len(self))[1] == len(self)
        return Passage(self.text[part], self.tags[part], self.document, is_last)

    def without(self, start: int, end: int) -> Passage:
        return Passage(self.text[:start] + self.text[end:], np.delete(self.tags, slice(start, end), 0), self.document)

    def whole(self) -> Passage:
        """Without the broken word, phrase or entity at either edge."""
        starts = np.flatnonzero(unit_starts(self.tags[:, MARKS]))
        if len(starts) < 3:
            return self
        first, last = int(starts[0]), int(starts[-1])
        return self[
            first * (first < _LONGEST_UNIT) : None if self.is_last or len(self) - last > _LONGEST_UNIT else last
        ]

    def split(self, count: int) -> list[Passage]:
        """In parts of about one size: between sentences where that can be, and else between words."""
        marks, size = self.tags[:, MARKS], len(self) / count
        sentences, words = np.flatnonzero(marks & SENTENCE_START).tolist(), np.flatnonzero(marks & STARTS).tolist()
        cuts = []
        for aim in (size * k for k in range(1, count)):
            near = [at for at in sentences if abs(at - aim) < size / 2] or [
                at for at in words if abs(at - aim) < size / 2
            ]
            cuts.append(min(near, key=lambda at: abs(at - aim), default=int(aim)))
        return [self[start:end] for start, end in pairwise([0, *cuts, len(self)])]


def unit_starts(marks: np.ndarray) -> np.ndarray:
    """Where a word starts that goes on with no phrase or entity."""
    return (marks & STARTS > 0) & (marks & (IN_PHRASE | IN_ENTITY) == 0)
