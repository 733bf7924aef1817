"""Boosted trees of one depth, as plain arrays. A node's children are at 2i + 1 and 2i + 2."""

from typing import NamedTuple

import numpy as np
from numba import njit


class Forest(NamedTuple):
    feature: np.ndarray  # [tree, inner node]
    threshold: np.ndarray  # a row goes right if its feature is above this
    leaf: np.ndarray  # [tree, leaf]; their sum is the log-odds

    def probability(self, x: np.ndarray) -> np.ndarray:
        return _probability(x, *self)


@njit(cache=True)
def _probability(x: np.ndarray, feature: np.ndarray, threshold: np.ndarray, leaf: np.ndarray) -> np.ndarray:
    inner = feature.shape[1]
    odds = np.zeros(len(x))
    at = np.zeros(len(feature), np.uint32)
    for row in range(len(x)):
        # All trees take a step together. Their steps are independent, so the processor overlaps them.
        at[:] = 0
        while at[0] < inner:
            for tree in range(len(feature)):
                node = at[tree]
                at[tree] = 2 * node + 1 + (x[row, feature[tree, node]] > threshold[tree, node])
        for tree in range(len(feature)):
            odds[row] += leaf[tree, at[tree] - inner]
    return 1 / (1 + np.exp(-odds))
