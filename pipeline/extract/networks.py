"""Small neural networks of two hidden layers, as plain arrays. Their answers are averaged."""

from typing import NamedTuple

import numpy as np
from numba import njit


class Networks(NamedTuple):
    """Each array is [network, input, output], and its last input row is the bias."""

    first: np.ndarray
    second: np.ndarray
    last: np.ndarray

    def probability(self, x: np.ndarray) -> np.ndarray:
        return _probability(squash(x), *self)


def squash(x: np.ndarray) -> np.ndarray:
    """Counts and shares, brought to one scale."""
    return np.copysign(np.log1p(np.abs(x)), x)


@njit(cache=True)
def _probability(x: np.ndarray, first: np.ndarray, second: np.ndarray, last: np.ndarray) -> np.ndarray:
    result = np.zeros(len(x))
    wide, narrow = np.empty(first.shape[2], np.float32), np.empty(second.shape[2], np.float32)
    odds = np.empty(1, np.float32)
    for network in range(len(first)):
        for row in range(len(x)):
            _layer(x[row], first[network], wide, -np.inf)
            _layer(wide, second[network], narrow, 0.0)
            _layer(narrow, last[network], odds, 0.0)
            result[row] += 1 / (1 + np.exp(-odds[0])) / len(first)
    return result


@njit(cache=True, inline="always")
def _layer(inputs: np.ndarray, weights: np.ndarray, outputs: np.ndarray, floor: float) -> None:
    """Inputs at or below `floor` count as zero, which for a floor of zero is ReLU."""
    for j in range(len(outputs)):
        outputs[j] = weights[len(inputs), j]
    for i in range(len(inputs)):
        value = inputs[i]
        if value > floor and value != 0:
            for j in range(len(outputs)):
                outputs[j] += value * weights[i, j]
