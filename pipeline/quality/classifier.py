"""A fitted classifier, stored as plain arrays and scored in a kernel that equals scikit-learn."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
from numba import njit

from pipeline.quality.features import count

SCHEMA = pa.schema({"quality": pa.float64()})
FILE = "classifier.npz"


@dataclass(frozen=True)
class Classifier:
    idf: np.ndarray
    weights: np.ndarray
    intercept: float

    def save(self, folder: Path) -> None:
        np.savez_compressed(folder / FILE, idf=self.idf, weights=self.weights, intercept=self.intercept)

    def probability(self, texts: pa.ChunkedArray | list[str]) -> np.ndarray:
        return 1 / (1 + np.exp(-self.intercept - _score(*count(texts), self.idf, self.weights)))


@lru_cache(maxsize=1)
def load(folder: Path) -> Classifier:
    with np.load(folder / FILE) as stored:
        return Classifier(stored["idf"], stored["weights"], float(stored["intercept"]))


def measure(documents: pa.Table, folder: Path) -> dict[str, np.ndarray]:
    return {"quality": load(folder).probability(documents["text"]).round(4)}


@njit(cache=True)
def _score(
    counts: np.ndarray, indices: np.ndarray, indptr: np.ndarray, idf: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Each row's sublinear TF-IDF, scaled to unit length, times the weights."""
    scores = np.zeros(len(indptr) - 1)
    for row in range(len(scores)):
        dot = square = 0.0
        for at in range(indptr[row], indptr[row + 1]):
            value = idf[indices[at]] * (1.0 if counts[at] == 1 else 1 + np.log(counts[at]))
            dot += value * weights[indices[at]]
            square += value * value
        if square:
            scores[row] = dot / np.sqrt(square)
    return scores
