"""MinHash signatures of character 5-grams. The kernel equals datasketch's `affine32` scheme, bit for bit."""

from functools import cache

import numpy as np
import pyarrow as pa
from numba import njit

from pipeline.sampling import scramble
from pipeline.text import views
from pipeline.text.chars import Chars

SHINGLE = 5
BANDS, ROWS = 14, 8
PERMUTATIONS, KEYS = BANDS * ROWS, BANDS + 2
MULTIPLIER = 0x9E3779B97F4A7C15  # a shingle's hash is the top 32 bits of a polynomial in it, modulo 2**64

SIGNATURE = pa.binary(4 * PERMUTATIONS)
SCHEMA = pa.schema({"letters": pa.int32(), "signature": SIGNATURE})


@cache
def _permutations() -> np.ndarray:
    from datasketch import MinHash

    return MinHash(PERMUTATIONS, seed=1, scheme="affine32").permutations


def sign(letters: Chars) -> np.ndarray:
    """A row of `PERMUTATIONS` values for each text. A text shorter than a shingle is one shingle."""
    return _sign(*letters, *_permutations())


def measure(documents: pa.Table) -> dict[str, np.ndarray | pa.Array]:
    letters = Chars.of(documents["text"], views.letters())
    signatures = pa.py_buffer(sign(letters))
    return {
        "letters": letters.lengths,
        "signature": pa.Array.from_buffers(SIGNATURE, len(documents), [None, signatures]),
    }


def matrix(signatures: pa.ChunkedArray) -> np.ndarray:
    """Stored signatures as `sign` returned them. The row of a null is undefined."""
    array = signatures.combine_chunks()
    flat = np.frombuffer(array.buffers()[1] or b"", np.uint32)
    return flat[array.offset * PERMUTATIONS : (array.offset + len(array)) * PERMUTATIONS].reshape(-1, PERMUTATIONS)


def keys(signatures: np.ndarray, digests: np.ndarray) -> np.ndarray:
    """`KEYS` for each document: one for each band, one for all bands, and its text as it was before trimming."""
    bands = np.tile(np.arange(BANDS, dtype=np.uint64), (len(signatures), 1))
    for pairs in np.ascontiguousarray(signatures).view(np.uint64).reshape(-1, BANDS, ROWS // 2).transpose(2, 0, 1):
        bands = scramble((bands + 1) ^ pairs)
    return np.column_stack([bands, bands.sum(axis=1, dtype=np.uint64), digests])


def similarity(signatures: np.ndarray, others: np.ndarray, same_text: np.ndarray) -> np.ndarray:
    """The estimate of Jaccard similarity, row by row. Two batches may have trimmed the same text differently."""
    return np.where(same_text, 1.0, (signatures == others).mean(axis=1).round(4))


@njit(cache=True, inline="always")
def shingle(codes: np.ndarray, at: int, width: int) -> np.uint64:
    """A hash of the characters from `at`, of which the top bits are the best mixed."""
    polynomial = np.uint64(0)
    for i in range(width):
        polynomial = (polynomial + np.uint64(codes[at + i])) * np.uint64(MULTIPLIER)
    return polynomial


@njit(cache=True)
def _sign(codes: np.ndarray, offsets: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    signatures = np.empty((len(offsets) - 1, PERMUTATIONS), np.uint32)
    lowest = np.empty(PERMUTATIONS, np.uint32)
    for row in range(len(signatures)):
        lowest[:] = 0xFFFFFFFF
        start, end = offsets[row], offsets[row + 1]
        width = min(SHINGLE, end - start)
        for at in range(start, end - width + 1):
            h = np.uint32(shingle(codes, at, width) >> np.uint64(32))
            h = np.uint32(np.uint32(h ^ (h >> 16)) * np.uint32(0x85EBCA6B))  # MurmurHash3's finaliser
            h = np.uint32(np.uint32(h ^ (h >> 13)) * np.uint32(0xC2B2AE35))
            h = np.uint32(h ^ (h >> 16))
            for k in range(len(a)):
                lowest[k] = min(lowest[k], np.uint32(a[k] * h + b[k]))
        signatures[row] = lowest
    return signatures
