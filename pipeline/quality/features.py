"""Hashed counts of character 1- and 2-grams. The kernel equals scikit-learn's `HashingVectorizer`."""

import numpy as np
import pyarrow as pa
from numba import njit

from pipeline.text import views
from pipeline.text.chars import Chars, utf8

FEATURES = 1 << 18


def count(texts: pa.ChunkedArray | list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `data`, `indices` and `indptr` of a sparse matrix with a row for each text's folded view."""
    return _count(*Chars.of(texts, views.folded()))


@njit(cache=True)
def _count(codes: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    data, indices = np.empty(2 * len(codes), np.int32), np.empty(2 * len(codes), np.int32)
    indptr = np.zeros(len(offsets), np.int64)
    counts = np.zeros(FEATURES, np.int32)
    filled = 0
    for row in range(len(offsets) - 1):
        previous, previous_size = np.uint64(0), 0
        for code in codes[offsets[row] : offsets[row + 1]]:
            packed, size = utf8(np.int64(code))
            for pair in range(1 + (previous_size > 0)):
                if pair:
                    feature = _bucket(previous | packed << np.uint64(8 * previous_size), previous_size + size)
                else:
                    feature = _bucket(packed, size)
                indices[filled] = feature
                filled += counts[feature] == 0
                counts[feature] += 1
            previous, previous_size = packed, size
        for at in range(indptr[row], filled):
            data[at], counts[indices[at]] = counts[indices[at]], 0
        indptr[row + 1] = filled
    return data[:filled], indices[:filled], indptr


@njit(cache=True)
def _bucket(packed: np.uint64, size: int) -> int:
    """MurmurHash3 (x86, 32 bits, seed 0) of up to 8 bytes, reduced as scikit-learn reduces it."""
    mask = 0xFFFFFFFF
    h = 0
    for start in range(0, size, 4):
        k = int(np.int64(packed >> np.uint64(8 * start)) & mask) * 0xCC9E2D51 & mask
        h ^= ((k << 15 | k >> 17) & mask) * 0x1B873593 & mask
        if start + 4 <= size:
            h = ((h << 13 | h >> 19) & mask) * 5 + 0xE6546B64 & mask
    h ^= size
    h = (h ^ h >> 16) * 0x85EBCA6B & mask
    h = (h ^ h >> 13) * 0xC2B2AE35 & mask
    h ^= h >> 16
    return (h if h < 1 << 31 else (1 << 32) - h) % FEATURES
