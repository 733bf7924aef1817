"""The documents in which two releases differ. Files that they share are not opened."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.release.corpus import SCHEMA
from pipeline.workspace.layout import Workspace
from pipeline.workspace.tables import read_table

CHANGES = ("added", "removed", "edited")
_COLUMNS = ["id", "url", "title", "text"]


def differences(
    workspace: Workspace, first: int, second: int, *, texts: bool
) -> Iterator[tuple[str, int, pa.Table | None]]:
    """Each change with a count and its documents. Without `texts`, a file that only one release has is not read."""
    old, new = (workspace.manifest(number)["files"] for number in (first, second))
    for name in sorted(old.keys() | new.keys()):
        if name in old and name in new and old[name]["sha256"] == new[name]["sha256"]:
            continue
        if not texts and (name not in old or name not in new):
            yield "added" if name in new else "removed", (old | new)[name]["documents"], None
            continue
        before, after = (
            read_table(workspace.release(number) / name, _COLUMNS)
            if name in files
            else SCHEMA.empty_table().select(_COLUMNS)
            for number, files in ((first, old), (second, new))
        )
        earlier = before.take(pc.index_in(after["id"], before["id"]))
        edited = pc.or_(pc.not_equal(earlier["text"], after["text"]), pc.not_equal(earlier["title"], after["title"]))
        gone = pc.invert(pc.is_in(before["id"], after["id"]))
        tables = after.filter(earlier["id"].is_null()), before.filter(gone), after.filter(edited)
        yield from ((change, len(table), table) for change, table in zip(CHANGES, tables, strict=True))
