"""From verified links to verdicts. A document is dropped only for a leader that is known to survive, so a chain of
small edits never merges its ends.

A round is `to_leaders`, `offer` and `accept`, and settles nearly every link. What a few rounds leave open is long
chains, which `finish` walks in one task. Each function needs only one partition of a shuffle.
"""

import numpy as np
import pyarrow as pa

from pipeline.addresses import row_of
from pipeline.workspace.parts import Part

LINK = np.dtype(
    [
        *[("doc", "i8"), ("leader", "i8"), ("rank", "u8")],
        *[("leader_id", "S24"), ("leader_digest", "u8"), ("similarity", "f8"), ("copies", "i4"), ("state", "i4")],
    ]
)
OPEN = 0  # the leader may or may not survive
SETTLED = 1  # it survives, and the document is dropped
LAPSED = 2  # it is dropped itself
WAITING = 3  # no link, but word that the document has open ones
TALLY = 4  # no link, but some `copies` that were dropped for the document

SCHEMA = pa.schema({"duplicate_of": pa.string(), "similarity": pa.float64(), "cluster_size": pa.int64()})


def to_leaders(links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows for `offer`, and whose address to send each to: all that is known of a document meets the links to it."""
    waiting = _notes(np.unique(links["doc"][links["state"] == OPEN]), WAITING)
    rows = np.concatenate([links, waiting])
    return rows, np.where(rows["state"] == OPEN, rows["leader"], rows["doc"])


def lapse(rows: np.ndarray) -> np.ndarray:
    links = rows[rows["state"] != WAITING]
    links["state"][(links["state"] == OPEN) & np.isin(links["leader"], _docs(rows, SETTLED))] = LAPSED
    return links


def offer(rows: np.ndarray) -> np.ndarray:
    """A leader that is not dropped, and has no open link of its own, survives."""
    links = lapse(rows)
    links["state"][(links["state"] == OPEN) & ~np.isin(links["leader"], _docs(rows, WAITING))] = SETTLED
    return links


def accept(links: np.ndarray) -> np.ndarray:
    """A document with settled links keeps only the one to the most similar survivor."""
    settled = links[links["state"] == SETTLED]
    settled = settled.take(np.lexsort((settled["leader_digest"], -settled["similarity"], settled["doc"])))
    dropped, best = np.unique(settled["doc"], return_index=True)
    return np.concatenate([settled[best], links[~np.isin(links["doc"], dropped)]])


def finish(links: np.ndarray) -> np.ndarray:
    """Needs every open link, after `lapse`. A leader outranks its followers, so one walk by rank decides all."""
    walked = np.flatnonzero(links["state"] == OPEN)
    walked = walked[np.lexsort((links["doc"][walked], links["rank"][walked]))]
    dropped, states = set(), []
    for doc, leader in zip(links["doc"][walked].tolist(), links["leader"][walked].tolist(), strict=True):
        states.append(LAPSED if leader in dropped else SETTLED)
        if leader not in dropped:
            dropped.add(doc)
    links = links.copy()
    links["state"][walked] = states
    return links


def with_tallies(links: np.ndarray) -> np.ndarray:
    leaders, copies = np.unique(links["leader"][links["state"] == SETTLED], return_counts=True)
    tallies = _notes(leaders, TALLY)
    tallies["copies"] = copies
    return np.concatenate([links, tallies])


def orphans(outcome: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The documents whose leaders were all dropped, and which of them have copies."""
    docs = np.unique(_docs(outcome, LAPSED))
    return docs, np.isin(docs, _docs(outcome, TALLY))


def store(part: Part, outcome: np.ndarray) -> int:
    """Write the part's verdicts, row for row. Returns the number of duplicates."""
    count = part.outputs["extract"].required_manifest()["records"]
    links = outcome[outcome["state"] == SETTLED]
    link_of_row = np.full(count, -1)
    link_of_row[row_of(links["doc"])] = np.arange(len(links))
    found = pa.array(link_of_row, mask=link_of_row < 0)
    sizes = 1 + np.bincount(row_of(outcome["doc"]), outcome["copies"], count).astype(np.int64)
    columns = [
        pa.array(links["leader_id"].astype(str), pa.string()).take(found),
        pa.array(links["similarity"]).take(found),
        pa.array(sizes, mask=link_of_row >= 0),
    ]
    part.outputs["dedup"].write(SCHEMA, [pa.table(columns, schema=SCHEMA)])
    part.outputs["dedup"].commit(duplicates=len(links))
    return len(links)


def _docs(rows: np.ndarray, state: int) -> np.ndarray:
    return rows["doc"][rows["state"] == state]


def _notes(docs: np.ndarray, state: int) -> np.ndarray:
    notes = np.zeros(len(docs), LINK)
    notes["doc"], notes["state"] = docs, state
    return notes
