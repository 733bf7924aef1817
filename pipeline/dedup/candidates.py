"""From signatures to verified links, in steps that each need only one partition of a shuffle.

1. `bands`: each document gives its keys, with its rank.
2. `candidates`: in each bucket of equal keys, every document is paired with the best one, its leader. So a bucket of
   n copies costs n pairs.
3. `with_signatures`, `verified`: a pair becomes a link if the two signatures agree enough.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import numpy as np

from pipeline.addresses import address, by_part, row_of
from pipeline.dedup import minhash
from pipeline.dedup.links import LINK
from pipeline.sampling import digest, scramble
from pipeline.workspace.parts import Part

BAND = np.dtype([("key", "u8"), ("rank", "u8"), ("doc", "i8")])
PAIR = np.dtype([("doc", "i8"), ("leader", "i8"), ("rank", "u8")])
SIGNED = np.dtype([*PAIR.descr, ("digest", "u8"), ("signature", "u4", minhash.PERMUTATIONS)])

_MAY_BE_DROPPED = np.uint64(1 << 63)  # a bit of the rank, of which the lowest is the best
_ROWS_IN_BLOCK = 1 << 15

# How much each of the filter's measurements says that a copy is damaged, or has had something put in.
_DIRT = {"garbled": 4.0, "sensitive": 0.05, "repetition": 1.0, "prose": -1.0, "han_share": -1.0, "main_text": -0.05}
_STEPS_OF_DIRT = 2000


def bands(part: Part, position: int, is_new: bool) -> Iterator[np.ndarray]:
    """Of an earlier batch only the survivors take part, and they outrank every new document."""
    verdicts = part.verdicts("trim" if is_new else "dedup")
    rows = np.flatnonzero(verdicts.kept)
    return _bands(part, position, rows, verdicts.scores, np.full(len(rows), is_new))


def bands_again(part: Part, position: int, docs: np.ndarray, have_copies: np.ndarray) -> Iterator[np.ndarray]:
    """For a further pass, in which a document that others were dropped for has to survive."""
    return _bands(part, position, row_of(docs), part.verdicts("trim").scores, ~have_copies)


def _bands(
    part: Part, position: int, rows: np.ndarray, scores: dict[str, np.ndarray], may_be_dropped: np.ndarray
) -> Iterator[np.ndarray]:
    """The cleanest copy ranks first. Then the text and the URL decide, and never the order of files."""
    signatures, digests = _signatures(part)
    urls = part.outputs["extract"].read(["url"])["url"].take(rows).to_pylist()
    tie = scramble(digests[rows]) ^ np.array([digest(url or "") for url in urls], np.uint64)
    dirt = sum(weight * (scores[name][rows] - (weight < 0)) for name, weight in _DIRT.items())
    steps = np.clip(np.round(dirt * _STEPS_OF_DIRT), 0, 2**15 - 1).astype(np.uint64)
    rank = may_be_dropped * _MAY_BE_DROPPED | steps << 48 | tie >> 16
    for start in range(0, len(rows), _ROWS_IN_BLOCK):
        chosen = slice(start, start + _ROWS_IN_BLOCK)
        block = np.empty((len(rows[chosen]), minhash.KEYS), BAND)
        block["key"] = minhash.keys(signatures[rows[chosen]], digests[rows[chosen]])
        block["rank"], block["doc"] = rank[chosen, None], address(position, rows[chosen])[:, None]
        yield block.ravel()


def candidates(rows: np.ndarray) -> np.ndarray:
    keys = np.sort(rows["key"])
    shared = keys[1:][keys[1:] == keys[:-1]]  # most keys are alone, and need no further sorting
    if not len(shared):
        return np.zeros(0, PAIR)
    rows = rows[shared[np.searchsorted(shared[:-1], rows["key"])] == rows["key"]]
    rows = rows.take(np.lexsort((rows["doc"], rows["rank"], rows["key"])))
    _, first, bucket = np.unique(rows["key"], return_index=True, return_inverse=True)
    pairs = np.empty(len(rows), PAIR)
    pairs["doc"], pairs["leader"], pairs["rank"] = rows["doc"], rows["doc"][first[bucket]], rows["rank"]
    return _distinct(pairs[(pairs["doc"] != pairs["leader"]) & (pairs["rank"] >= _MAY_BE_DROPPED)])


def with_signatures(parts: Sequence[Part], pairs: np.ndarray) -> Iterator[np.ndarray]:
    """Runs where the pairs' documents are."""
    for position, own in by_part(_distinct(pairs)).items():
        signatures, digests = _signatures(parts[position])
        for block in np.split(own, range(_ROWS_IN_BLOCK, len(own), _ROWS_IN_BLOCK)):
            signed = np.empty(len(block), SIGNED)
            signed[["doc", "leader", "rank"]] = block
            signed["digest"], signed["signature"] = digests[row_of(block["doc"])], signatures[row_of(block["doc"])]
            yield signed


def verified(parts: Sequence[Part], blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Runs where the pairs' leaders are, a block at a time, since one leader may have any number of copies."""

    @cache
    def stored(position: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ids = parts[position].outputs["extract"].read(["id"])["id"].to_numpy().astype(LINK["leader_id"])
        return *_signatures(parts[position]), ids

    for block in blocks:
        found = [np.zeros(0, LINK)]
        for position, signed in by_part(block, "leader").items():
            signatures, digests, ids = (column[row_of(signed["leader"])] for column in stored(position))
            links = np.zeros(len(signed), LINK)
            links[["doc", "leader", "rank"]], links["leader_id"] = signed[["doc", "leader", "rank"]], ids
            links["leader_digest"] = digests
            links["similarity"] = minhash.similarity(signed["signature"], signatures, signed["digest"] == digests)
            found.append(links[links["similarity"] >= parts[position].settings.dedup.similarity])
        yield np.concatenate(found)


def _distinct(pairs: np.ndarray) -> np.ndarray:
    pairs = pairs.take(np.lexsort((pairs["leader"], pairs["doc"])))
    first = np.ones(len(pairs), bool)
    first[1:] = (np.diff(pairs["doc"]) != 0) | (np.diff(pairs["leader"]) != 0)
    return pairs[first]


def _signatures(part: Part) -> tuple[np.ndarray, np.ndarray]:
    """For every row of the part, its signature and the digest of its text."""
    signatures = minhash.matrix(part.outputs["signatures"].read(["signature"])["signature"])
    return signatures, part.outputs["extract"].read(["digest"])["digest"].to_numpy()
