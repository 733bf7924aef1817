"""How much of an evaluation example a document holds, by the 5-grams of their letters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit

from pipeline.dedup.minhash import SHINGLE, shingle
from pipeline.text import views
from pipeline.text.chars import Chars

SCHEMA = pa.schema({"overlap": pa.float64(), "example": pa.string()})
FEWEST_SHINGLES = 8  # 12 characters. Anything shorter is found by chance.
_ENOUGH_SHINGLES = 200  # so much of a long passage is as good as all of it
_NAMED_FROM = 0.3


@dataclass(frozen=True)
class Index:
    """`passages[starts[i]:starts[i + 1]]` have the shingle `hashes[i]`. `slots` finds `hashes` by their top bits."""

    hashes: np.ndarray
    slots: np.ndarray
    starts: np.ndarray
    passages: np.ndarray
    needed: np.ndarray  # by passage
    names: pa.Array

    @classmethod
    def of(cls, found: Sequence[tuple[str, list[int]]]) -> Index:
        distinct = {tuple(hashes): name for name, hashes in reversed(found)}  # many questions share a passage
        sizes = np.array([len(hashes) for hashes in distinct])
        every = np.fromiter((h for hashes in distinct for h in hashes), np.uint64)
        order = every.argsort(kind="stable")
        hashes, starts = np.unique(every[order], return_index=True)
        bits = len(hashes).bit_length() + 1
        slots = np.searchsorted(hashes >> (64 - bits), np.arange(2**bits + 1, dtype=np.uint64)).astype(np.int32)
        passages = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)[order]
        needed = np.minimum(sizes, _ENOUGH_SHINGLES)
        return cls(hashes, slots, np.append(starts, len(every)), passages, needed, pa.array(distinct.values()))

    def __call__(self, documents: pa.Table) -> dict[str, np.ndarray | pa.Array]:
        letters = Chars.of(pc.binary_join_element_wise(documents["title"], documents["text"], "\n"), views.letters())
        overlap, passage = _overlap(*letters, self.hashes, self.slots, self.starts, self.passages, self.needed)
        return {"overlap": overlap.round(4), "example": self.names.take(pa.array(passage, mask=overlap < _NAMED_FROM))}


def shingles(texts: list[str]) -> list[list[int]]:
    """For each text, sorted and distinct. Five Latin letters or digits are everywhere, and do not count."""
    return [sorted(set(_shingles(codes).tolist())) for codes in Chars.of(texts, views.letters()).documents()]


@njit(cache=True)
def _shingles(codes: np.ndarray) -> np.ndarray:
    found = np.empty(len(codes), np.uint64)
    count = 0
    for at in range(len(codes) - SHINGLE + 1):
        found[count] = shingle(codes, at, SHINGLE)
        count += codes[at : at + SHINGLE].max() >= 0x80
    return found[:count]


@njit(cache=True)
def _overlap(
    codes: np.ndarray,
    offsets: np.ndarray,
    hashes: np.ndarray,
    slots: np.ndarray,
    starts: np.ndarray,
    passages: np.ndarray,
    needed: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """For each text, the highest share of one passage's shingles that it has, and that passage."""
    best, which = np.zeros(len(offsets) - 1), np.zeros(len(offsets) - 1, np.int64)
    shift = np.uint64(64 - round(np.log2(len(slots) - 1)))
    seen_in = np.full(len(hashes), -1, np.int32)
    counted_in, counts = np.full(len(needed), -1, np.int32), np.zeros(len(needed), np.int32)
    for row in range(len(best)):
        for at in range(offsets[row], offsets[row + 1] - SHINGLE + 1):
            h = shingle(codes, at, SHINGLE)
            slot = np.int64(h >> shift)
            for i in range(slots[slot], slots[slot + 1]):
                if hashes[i] == h and seen_in[i] != row:
                    seen_in[i] = row
                    for passage in passages[starts[i] : starts[i + 1]]:
                        counts[passage] = 1 + (counts[passage] if counted_in[passage] == row else 0)
                        counted_in[passage] = row
                        share = min(counts[passage] / needed[passage], 1.0)
                        if share > best[row]:
                            best[row], which[row] = share, passage
    return best, which
