"""Hashed counts of character n-grams. The kernel equals scikit-learn's `HashingVectorizer`."""

import numpy as np
from numba import njit

from pipeline.text.chars import Chars, utf8

FEATURES = 1 << 18


def count(folded: Chars, longest: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `data`, `indices` and `indptr` of a sparse matrix with a row for each text."""
    return _count(*folded, longest)


@njit(cache=True)
def _count(codes: np.ndarray, offsets: np.ndarray, longest: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    data, indices = np.empty(longest * len(codes), np.int32), np.empty(longest * len(codes), np.int32)
    indptr = np.zeros(len(offsets), np.int64)
    counts = np.zeros(FEATURES, np.int32)
    for row in range(len(offsets) - 1):
        start = indptr[row]
        indptr[row + 1] = start + tally(codes[offsets[row] : offsets[row + 1]], longest, counts, indices[start:])
        for at in range(start, indptr[row + 1]):
            data[at], counts[indices[at]] = counts[indices[at]], 0
    return data[: indptr[-1]], indices[: indptr[-1]], indptr


@njit(cache=True)
def tally(text: np.ndarray, longest: int, counts: np.ndarray, found: np.ndarray) -> int:
    """Add the text's n-grams to `counts`. Those that had no count are listed in `found`; returns how many they are.

    `found` has room for `longest` times the text's length.
    """
    size = hash_grams(text, longest, found)
    distinct = 0
    for at in range(size):
        feature = found[distinct] = np.uint32(found[at])
        distinct += counts[feature] == 0
        counts[feature] += 1
    return distinct


@njit(cache=True)
def hash_grams(text: np.ndarray, longest: int, features: np.ndarray) -> int:
    """Write the feature of each n-gram, the shortest n-grams first. Returns how many there are.

    It is MurmurHash3 (x86, 32 bits, seed 0) of the UTF-8. Each position's hash grows by a character at a time, in loops
    without branches, which the compiler turns into vector instructions.
    """
    length = len(text)
    packed, sizes = np.empty(length, np.uint32), np.empty(length, np.uint32)
    for at in range(length):
        packed[at], sizes[at] = utf8(np.int64(text[at]))
    state, tail, taken = np.zeros(length, np.uint32), np.zeros(length, np.uint32), np.zeros(length, np.uint32)
    filled = 0
    for n in range(min(longest, length)):
        added, widths, written = packed[n:], sizes[n:], features[filled:]
        for at in range(length - n):
            bits = np.uint32(8 * (taken[at] & 3))
            word = np.uint32(tail[at] | np.uint32(added[at] << bits))
            is_whole = np.uint32(bits + 8 * widths[at]) >= 32
            mixed = np.uint32(_rotated(np.uint32(state[at] ^ _scrambled(word)), 13) * 5 + 0xE6546B64)
            state[at] = mixed if is_whole else state[at]
            tail[at] = np.uint32(np.uint32(added[at] >> 1) >> np.uint32(31 - bits)) if is_whole else word
            taken[at] += widths[at]
            written[at] = _reduced(np.uint32(state[at] ^ _scrambled(tail[at]) ^ taken[at]))
        filled += length - n
    return filled


@njit(cache=True, inline="always")
def _rotated(value: np.uint32, by: int) -> np.uint32:
    return np.uint32(value << by | value >> 32 - by)


@njit(cache=True, inline="always")
def _scrambled(word: np.uint32) -> np.uint32:
    return np.uint32(_rotated(np.uint32(word * 0xCC9E2D51), 15) * 0x1B873593)


@njit(cache=True, inline="always")
def _reduced(state: np.uint32) -> int:
    """Murmur's finaliser, and then scikit-learn's absolute value."""
    state = np.uint32(np.uint32(state ^ state >> 16) * 0x85EBCA6B)
    state = np.uint32(np.uint32(state ^ state >> 13) * 0xC2B2AE35)
    return int(abs(np.int32(state ^ state >> 16)) & FEATURES - 1)
