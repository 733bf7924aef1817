"""Finds the documents that takedowns name, and their copies.

The signatures of named documents are kept apart from dedup's. So a copy stays out whichever of the two dedup prefers,
whatever the filter thinks of the original, and after the original's text is erased.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from pipeline.dedup import minhash
from pipeline.takedown.targets import naming
from pipeline.workspace.layout import Takedown, Workspace
from pipeline.workspace.outputs import Output
from pipeline.workspace.parts import Part
from pipeline.workspace.storage import delete, names_in

NAMED = pa.schema(
    {
        "takedown": pa.string(),
        "id": pa.string(),
        "duplicate_of": pa.string(),
        "digest": pa.uint64(),
        "signature": minhash.SIGNATURE,  # null if there is too little text to have copies
    }
)
SCHEMA = pa.schema({"takedown": pa.string(), "named": pa.bool_()})
_FEWEST_LETTERS = 20


def named_in(part: Part, takedowns: Sequence[Takedown]) -> pa.Table:
    """A row for each takedown that names a document, since any of them may be undone."""
    urls = part.outputs["extract"].read(["url"])["url"].to_pylist()
    rows = np.flatnonzero(naming(takedowns, urls) < len(takedowns))
    found = [NAMED.empty_table()]
    if len(rows):
        table, urls = _identities(part).take(rows), [urls[row] for row in rows]
        for takedown in takedowns:
            own = table.filter(naming([takedown], urls) == 0)
            found.append(own.add_column(0, "takedown", pa.array([takedown.name] * len(own), pa.string())))
    return pa.concat_tables(found)


def merge(first: pa.Table, second: pa.Table) -> pa.Table:
    distinct = pa.concat_tables([first, second]).group_by(NAMED.names, use_threads=False).aggregate([])
    return distinct.sort_by([(name, "ascending") for name in NAMED.names])


def stored(workspace: Workspace) -> pa.Table | None:
    """What has been named so far, or None if that has to be found again."""
    output = Output(workspace.takedowns, 0, workspace.state().taken_down)
    return output.read() if output.done(warn=True) else None


def of_takedowns(named: pa.Table, takedowns: Sequence[Takedown]) -> pa.Table:
    return named.filter(pc.is_in(named["takedown"], pa.array([takedown.name for takedown in takedowns], pa.string())))


def store(workspace: Workspace, named: pa.Table) -> None:
    output = Output(workspace.takedowns, 0, xxhash.xxh3_64_hexdigest(repr(named.to_pydict()).encode()))
    if not output.done():
        output.write(NAMED, [named])
        output.commit()
    with workspace.amending() as state:
        state.taken_down = output.fingerprint
    for name in names_in(workspace.takedowns):
        if output.fingerprint not in name and name != workspace.erased.name:
            delete(workspace.takedowns / name)


class Finder:
    """Built once, and sent to each task. Where several takedowns apply to a document, one that purges counts."""

    def __init__(self, takedowns: Sequence[Takedown], named: pa.Table) -> None:
        self.takedowns = sorted(takedowns, key=lambda takedown: not takedown.purge)
        self._names = pa.array([takedown.name for takedown in self.takedowns], pa.string())
        named = named.filter(named["signature"].is_valid())
        whose = pc.index_in(named["takedown"], self._names).to_numpy()
        named, self._whose = named.take(whose.argsort(kind="stable")), np.sort(whose)
        self._clusters = pc.coalesce(named["duplicate_of"], named["id"]).combine_chunks()
        self._signatures, self._digests = minhash.matrix(named["signature"]), named["digest"].to_numpy()
        self._keys, first = np.unique(minhash.keys(self._signatures, self._digests), return_index=True)
        self._owners = first // minhash.KEYS

    def find(self, part: Part) -> tuple[pa.Table, np.ndarray]:
        """The part's verdicts, and which of its documents are to be erased."""
        none = len(self.takedowns)
        named = naming(self.takedowns, part.outputs["extract"].read(["url"])["url"].to_pylist())
        whose = np.minimum(named, self._copied(part)) if len(self._keys) else named
        names = self._names.take(pa.array(whose, mask=whose == none))
        return pa.table([names, named < none], schema=SCHEMA), whose < sum(t.purge for t in self.takedowns)

    def _copied(self, part: Part) -> np.ndarray:
        """For each document, the first takedown that names one in its cluster, or one as similar as dedup asks."""
        table = _identities(part)
        in_cluster = pc.index_in(pc.coalesce(table["duplicate_of"], table["id"]), self._clusters)
        whose = np.append(self._whose, len(self.takedowns))[in_cluster.fill_null(-1).to_numpy()]

        rows = np.flatnonzero(table["signature"].is_valid().to_numpy())
        signatures, digests = minhash.matrix(table["signature"])[rows], table["digest"].to_numpy()[rows]
        for keys in minhash.keys(signatures, digests).T:
            at = np.asarray(np.searchsorted(self._keys[:-1], keys))
            hit = np.flatnonzero(self._keys[at] == keys)
            owners = self._owners[at[hit]]
            similarity = minhash.similarity(
                signatures[hit], self._signatures[owners], digests[hit] == self._digests[owners]
            )
            alike = similarity >= part.settings.dedup.similarity
            np.minimum.at(whose, rows[hit[alike]], self._whose[owners[alike]])
        return whose


def _identities(part: Part) -> pa.Table:
    texts, signed = part.outputs["extract"].read(["id", "digest"]), part.outputs["signatures"].read()
    signatures = pc.if_else(pc.greater_equal(signed["letters"], _FEWEST_LETTERS), signed["signature"], None)
    survivors = part.outputs["dedup"].read(["duplicate_of"])["duplicate_of"]
    return pa.table([texts["id"], survivors, texts["digest"], signatures], schema=NAMED.remove(0))
