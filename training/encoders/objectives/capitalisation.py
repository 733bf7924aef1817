"""ERNIE 2.0: is the token part of a proper noun? English shows that by a capital, and Chinese does not."""

import numpy as np

from pipeline.annotate.tags import MARKS, POS, PROPER_NOUN
from training.encoders.objective import Corpus, Example, Labels, Need, Objective


class Capitalisation(Objective):
    classes = 2

    @property
    def needs(self) -> set[Need]:
        return {"annotation"}

    def label(self, example: Example, corpus: Corpus, rng: np.random.Generator) -> Labels:
        is_first = np.diff(example.spans[:, 1], prepend=0) > 0  # of its character's bytes
        at = np.flatnonzero((example.tags[:, POS] > 0) & is_first)
        return Labels(at, (example.tags[at, MARKS] & PROPER_NOUN > 0).astype(np.int64))
