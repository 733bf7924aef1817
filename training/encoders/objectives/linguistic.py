"""LERT: the part of speech, entity tag or dependency relation of each masked token."""

from typing import Literal

import numpy as np
from torch import nn

from pipeline.annotate.tags import COLUMNS, ENTITY, IN_ENTITY, MARKS
from training.encoders.objective import Corpus, Example, Labels, Need, Objective


class Linguistic(Objective):
    tag: Literal["pos", "entity", "relation"]

    reads = "transformed"
    follows = "masking"

    @property
    def name(self) -> str:
        return self.tag

    @property
    def needs(self) -> set[Need]:
        return {"annotation"}

    def head(self, width: int, corpus: Corpus) -> nn.Module:
        count = len(corpus.labels[self.tag])
        return nn.Linear(width, 4 * count - 3 if self.tag == "entity" else count)

    def label(self, example: Example, corpus: Corpus, rng: np.random.Generator) -> Labels:
        tags = example.tags[:, COLUMNS.index(self.tag)].astype(np.int64)
        at = np.flatnonzero(example.masked & (tags > 0))
        return Labels(at, (bieos(example) if self.tag == "entity" else tags - 1)[at])


def bieos(example: Example) -> np.ndarray:
    """0 outside an entity. Then four for each type: single, beginning, end and inside."""
    kinds = example.tags[:, ENTITY].astype(np.int64)
    goes_on = (example.tags[1:, MARKS] & IN_ENTITY > 0) & (kinds[1:] == kinds[:-1])
    return np.where(kinds > 1, 4 * kinds - 7 + np.append(goes_on, False) + 2 * np.append(False, goes_on), 0)
