"""Decides which documents are copies, in steps that each need only one partition of a shuffle.

1. `bands`: each document gives a key for each band of its signature, and one for its exact text.
2. `candidates`: in each bucket of equal keys, every document is linked to the best one, its leader.
3. `with_signatures`, `verified`: a link stands if the two signatures agree enough.
4. `offer`, `accept`, in rounds: a document is dropped only for a leader that is known to survive. So a chain of
   small edits never merges its ends, and a bucket of n copies costs n links.

A document is known by its address: its part's position among all parts, and its row.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from pipeline.dedup.minhash import BANDS, PERMUTATIONS, ROWS, matrix
from pipeline.sampling import scramble
from pipeline.workspace.parts import Part

BAND = np.dtype([("key", "u8"), ("rank", "u8"), ("doc", "i8")])
PAIR = np.dtype([("doc", "i8"), ("leader", "i8")])
SIGNED = np.dtype([*PAIR.descr, ("signature", "u4", PERMUTATIONS)])
LINK = np.dtype([*PAIR.descr, ("leader_id", "S24"), ("similarity", "f8"), ("settled", "?"), ("marker", "?")])

SCHEMA = pa.schema({"duplicate_of": pa.string(), "similarity": pa.float64()})

# Chains that are longer than these rounds can follow are left undecided, which keeps their documents.
MOST_ROUNDS = 8


def part_of(addresses: np.ndarray) -> np.ndarray:
    return addresses >> 32


def _row_of(addresses: np.ndarray) -> np.ndarray:
    return addresses & 0xFFFFFFFF


def bands(part: Part, position: int, current_batch: int) -> np.ndarray:
    """Of an earlier batch only the survivors take part, and they outrank every new document."""
    new = part.batch == current_batch
    verdicts = part.verdicts("filter" if new else "dedup")
    rows = np.flatnonzero(verdicts.kept)
    stored = part.outputs["signatures"].read().take(rows)

    keys = np.tile(np.arange(BANDS, dtype=np.uint64), (len(rows), 1))
    for values in matrix(stored["signature"]).reshape(-1, BANDS, ROWS).transpose(2, 0, 1):
        keys = scramble(keys + 1) ^ values
    keys = np.column_stack([scramble(keys), stored["exact"].to_numpy()])

    # Among new documents the one with least boilerplate wins, and then the text decides, never the order of files.
    dirt = 1 - verdicts.scores["prose"][rows] + verdicts.scores["repetition"][rows]
    digests = part.outputs["extract"].read(["digest"])["digest"].to_numpy()[rows]
    rank = np.uint64(new) << 63 | (dirt * 1000).astype(np.uint64) << 48 | digests >> 16

    result = np.empty(keys.shape, BAND)
    result["key"], result["rank"], result["doc"] = keys, rank[:, None], (position << 32 | rows)[:, None]
    return result.ravel()


def candidates(rows: np.ndarray) -> np.ndarray:
    rows = rows[np.lexsort((rows["doc"], rows["rank"], rows["key"]))]
    _, first, bucket = np.unique(rows["key"], return_index=True, return_inverse=True)
    pairs = np.empty(len(rows), PAIR)
    pairs["doc"], pairs["leader"] = rows["doc"], rows["doc"][first[bucket]]
    return _distinct(pairs[(pairs["doc"] != pairs["leader"]) & (rows["rank"] >> 63 == 1)])


def with_signatures(part: Part, pairs: np.ndarray) -> np.ndarray:
    """Runs on the part of each pair's document."""
    pairs = _distinct(pairs)
    signed = np.empty(len(pairs), SIGNED)
    signed["doc"], signed["leader"] = pairs["doc"], pairs["leader"]
    signed["signature"] = _signatures(part, pairs["doc"])
    return signed


def verified(part: Part, signed: np.ndarray) -> np.ndarray:
    """Runs on the part of each pair's leader."""
    links = np.zeros(len(signed), LINK)
    links["doc"], links["leader"] = signed["doc"], signed["leader"]
    links["similarity"] = (signed["signature"] == _signatures(part, signed["leader"])).mean(axis=1).round(4)
    links["leader_id"] = part.outputs["extract"].read(["id"])["id"].take(_row_of(links["leader"])).to_pylist()
    return links[links["similarity"] >= part.settings.dedup.similarity]


def to_leaders(links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows for `offer`, and whose address to send each to.

    An open link goes to its leader. A copy of every link, as a marker, goes to its own document.
    """
    markers, open_links = links.copy(), links[~links["settled"]]
    markers["marker"] = True
    return np.concatenate([markers, open_links]), np.concatenate([markers["doc"], open_links["leader"]])


def offer(rows: np.ndarray) -> np.ndarray:
    """Links to a dropped leader lapse. A leader with no link of its own survives, so links to it are settled."""
    markers, links = rows[rows["marker"]], rows[~rows["marker"]]
    dropped = markers[markers["settled"]]
    dropped["marker"] = False
    links = links[~np.isin(links["leader"], dropped["doc"])]
    links["settled"] = ~np.isin(links["leader"], markers["doc"])
    return np.concatenate([dropped, links])


def accept(links: np.ndarray) -> np.ndarray:
    """A document with settled links keeps only the one to the most similar survivor."""
    settled = links[links["settled"]]
    settled = settled[np.lexsort((settled["leader"], -settled["similarity"], settled["doc"]))]
    dropped, best = np.unique(settled["doc"], return_index=True)
    return np.concatenate([settled[best], links[~np.isin(links["doc"], dropped)]])


def store(part: Part, links: np.ndarray) -> int:
    """Write the part's verdicts, row for row. Returns the number of duplicates."""
    links = links[links["settled"]]
    link_of_row = np.full(len(part.outputs["extract"].read(["digest"])), -1)
    link_of_row[_row_of(links["doc"])] = np.arange(len(links))
    found = pa.table([links["leader_id"].astype(str), links["similarity"]], schema=SCHEMA)
    part.outputs["dedup"].write(SCHEMA, [found.take(pa.array(link_of_row, mask=link_of_row < 0))])
    part.outputs["dedup"].commit(duplicates=len(links))
    return len(links)


def split(rows: np.ndarray, destinations: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """One block of rows for each destination."""
    order = destinations.argsort(kind="stable")
    targets, starts = np.unique(destinations[order], return_index=True)
    return zip(targets.tolist(), np.split(rows[order], starts[1:]), strict=False)


def _distinct(pairs: np.ndarray) -> np.ndarray:
    pairs = pairs[np.lexsort((pairs["leader"], pairs["doc"]))]
    first = np.ones(len(pairs), bool)
    first[1:] = pairs[1:] != pairs[:-1]
    return pairs[first]


def _signatures(part: Part, addresses: np.ndarray) -> np.ndarray:
    return matrix(part.outputs["signatures"].read(["signature"])["signature"].take(_row_of(addresses)))
