"""A column of strings as one array of code points, decoded straight from Arrow's buffers."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numba import njit

from pipeline.text.views import SKIP


class Chars(NamedTuple):
    """Document i is `codes[offsets[i]:offsets[i + 1]]`. Kernels take the two arrays, as `kernel(*chars)`."""

    codes: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, texts: pa.Array | pa.ChunkedArray | list[str], view: np.ndarray) -> Chars:
        array = pa.array(texts, pa.large_string()) if isinstance(texts, list) else texts.cast(pa.large_string())
        if isinstance(array, pa.ChunkedArray):
            array = array.combine_chunks()
        _, offsets, data = array.buffers()
        bounds = np.frombuffer(offsets, np.int64)[array.offset : array.offset + len(array) + 1].copy()
        # numba compiles once for read-only arrays and once for writable ones. Always give it the first kind.
        return cls(*_decode(np.frombuffer(memoryview(data or b"").toreadonly(), np.uint8), bounds, view))

    @classmethod
    def joined(cls, documents: list[np.ndarray]) -> Chars:
        return cls(np.concatenate(documents), np.cumsum([0, *map(len, documents)]))

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def documents(self) -> Iterator[np.ndarray]:
        return (self.codes[start:end] for start, end in pairwise(self.offsets.tolist()))

    def strings(self) -> Iterator[str]:
        return map(to_string, self.documents())


def to_string(codes: np.ndarray) -> str:
    return codes.tobytes().decode("utf-32-le")


def windows(codes: np.ndarray, most: int, size: int) -> list[np.ndarray]:
    """Up to `most` stretches of `size`, from the middles of equal shares. A shorter text is its own window."""
    count = max(1, min(most, len(codes) // size))
    starts = (max(0, (2 * i + 1) * len(codes) // (2 * count) - (size + 1) // 2) for i in range(count))
    return [codes[start : start + size] for start in starts]


@njit(cache=True)
def utf8(code: int) -> tuple[np.uint64, int]:
    """The character's bytes as a little-endian number, and how many there are."""
    following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    # All four bytes of the longest form, of which a shorter one takes the last. Without a loop, callers vectorise.
    longest = code >> 18 | (code >> 12 & 0x3F) << 8 | (code >> 6 & 0x3F) << 16 | (code & 0x3F) << 24
    marks = 0x808080F0 if following == 3 else 0x8080E0 if following == 2 else 0x80C0
    return np.uint64(longest >> 8 * (3 - following) | marks if following else code), following + 1


@njit(cache=True)
def _decode(data: np.ndarray, bounds: np.ndarray, view: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    codes = np.empty(bounds[-1] - bounds[0], np.uint32)
    offsets = np.zeros(len(bounds), np.int64)
    count = 0
    for row in range(len(bounds) - 1):
        at, end = bounds[row], bounds[row + 1]
        while at < end:
            lead = _byte(data, at)
            if lead < 0x80:
                code, width = lead, 1
            elif lead < 0xE0:
                code, width = (lead & 0x1F) << 6 | _byte(data, at + 1) & 0x3F, 2
            else:
                code, width = (lead & 0x0F) << 12 | (_byte(data, at + 1) & 0x3F) << 6 | _byte(data, at + 2) & 0x3F, 3
                if lead >= 0xF0:
                    code, width = code << 6 | _byte(data, at + 3) & 0x3F, 4
            at += width
            seen = codes[np.uint64(count)] = view[np.uint64(code)]
            count += seen != SKIP
        offsets[row + 1] = count
    return codes[:count], offsets


@njit(cache=True, inline="always")
def _byte(data: np.ndarray, at: int) -> np.int64:
    return np.int64(data[np.uint64(at)])  # an unsigned index spares the check for a negative one
