"""MinHash signatures of character 5-grams. The kernel equals datasketch's `affine32` scheme, bit for bit."""

from functools import cache

import numpy as np
import pyarrow as pa
import xxhash
from numba import njit

from pipeline.text import views
from pipeline.text.chars import Chars

SHINGLE = 5
BANDS, ROWS = 14, 8
PERMUTATIONS = BANDS * ROWS
MULTIPLIER = 0x9E3779B97F4A7C15  # a shingle's hash is the top 32 bits of a polynomial in it, modulo 2**64

SCHEMA = pa.schema({"exact": pa.uint64(), "signature": pa.binary(4 * PERMUTATIONS)})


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
        "exact": np.array([xxhash.xxh3_64_intdigest(codes.data) for codes in letters.documents()], np.uint64),
        "signature": pa.Array.from_buffers(SCHEMA.field("signature").type, len(documents), [None, signatures]),
    }


def matrix(signatures: pa.ChunkedArray) -> np.ndarray:
    """Stored signatures, none of them null, as `sign` returned them."""
    array = signatures.combine_chunks()
    flat = np.frombuffer(array.buffers()[1] or b"", np.uint32)
    return flat[array.offset * PERMUTATIONS : (array.offset + len(array)) * PERMUTATIONS].reshape(-1, PERMUTATIONS)


@njit(cache=True)
def _sign(codes: np.ndarray, offsets: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    signatures = np.empty((len(offsets) - 1, PERMUTATIONS), np.uint32)
    lowest = np.empty(PERMUTATIONS, np.uint32)
    for row in range(len(signatures)):
        lowest[:] = 0xFFFFFFFF
        start, end = offsets[row], offsets[row + 1]
        width = min(SHINGLE, end - start)
        for at in range(start, end - width + 1):
            polynomial = np.uint64(0)
            for i in range(width):
                polynomial = (polynomial + np.uint64(codes[at + i])) * np.uint64(MULTIPLIER)
            h = np.uint32(polynomial >> np.uint64(32))
            h = np.uint32(np.uint32(h ^ (h >> 16)) * np.uint32(0x85EBCA6B))  # MurmurHash3's finaliser
            h = np.uint32(np.uint32(h ^ (h >> 13)) * np.uint32(0xC2B2AE35))
            h = np.uint32(h ^ (h >> 16))
            for k in range(len(a)):
                lowest[k] = min(lowest[k], np.uint32(a[k] * h + b[k]))
        signatures[row] = lowest
    return signatures
