"""A fitted classifier, stored as plain arrays and scored in a kernel that equals scikit-learn."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numba import njit

from pipeline.quality.features import FEATURES, tally
from pipeline.text.chars import Chars

FILE = "classifier.npz"
_SUBLINEAR = (1 + np.log(np.maximum(np.arange(256), 1))).astype(np.float32)


@dataclass(frozen=True)
class Classifier:
    table: np.ndarray  # each feature's inverse document frequency and weight, side by side for the CPU's cache
    intercept: float
    longest: int

    @classmethod
    def of(cls, idf: np.ndarray, weights: np.ndarray, intercept: float, longest: int) -> Classifier:
        return cls(np.stack([idf, weights], axis=1, dtype=np.float32), float(intercept), longest)

    def save(self, folder: Path) -> None:
        np.savez_compressed(folder / FILE, table=self.table, intercept=self.intercept, longest=self.longest)

    def probability(self, folded: Chars) -> np.ndarray:
        return 1 / (1 + np.exp(-self.intercept - _score(*folded, self.longest, self.table)))


@lru_cache(maxsize=1)
def load(folder: Path) -> Classifier:
    with np.load(folder / FILE) as stored:
        return Classifier(stored["table"], float(stored["intercept"]), int(stored["longest"]))


@njit(cache=True)
def _score(codes: np.ndarray, offsets: np.ndarray, longest: int, table: np.ndarray) -> np.ndarray:
    """Each text's sublinear TF-IDF, scaled to unit length, times the weights."""
    scores, counts = np.zeros(len(offsets) - 1), np.zeros(FEATURES, np.int32)
    for row in range(len(scores)):
        text = codes[offsets[row] : offsets[row + 1]]
        found = np.empty(longest * len(text), np.int32)
        dot = square = 0.0
        for at in range(tally(text, longest, counts, found)):
            feature = np.uint32(found[at])
            times, counts[feature] = np.uint32(counts[feature]), 0
            value = table[feature, 0] * (_SUBLINEAR[times] if times < len(_SUBLINEAR) else 1 + np.log(times))
            dot += value * table[feature, 1]
            square += value * value
        if square:
            scores[row] = dot / np.sqrt(square)
    return scores
