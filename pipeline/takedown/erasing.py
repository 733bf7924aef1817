"""Erases text from a batch. The ids of erased documents are remembered, so that extracting again brings none back."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.workspace import vital
from pipeline.workspace.layout import Workspace
from pipeline.workspace.parts import Part
from pipeline.workspace.storage import Place, delete, sizes_under
from pipeline.workspace.tables import opened, row_groups

_WITH_TEXT = ("extract", "release", "tokenize")  # the steps whose files hold a part's text, in some form


def erased_ids(workspace: Workspace, part: str) -> list[str]:
    return vital.read(workspace.erased / f"{part}.json") or []


def erased_lists(workspace: Workspace) -> dict[str, int]:
    """The size of each part's list, which only ever grows."""
    sizes = sizes_under(workspace.erased)
    return {name.removesuffix(".json"): size for name, size in sizes.items() if not name.startswith(".")}


def has_id(table: pa.Table, ids: list[str]) -> pa.ChunkedArray:
    return pc.is_in(table["id"], pa.array(ids, pa.string()))


def blanked(documents: pa.Table, ids: list[str]) -> pa.Table:
    """An erased document keeps its row, id and URL, so that it is still accounted for."""
    if ids:
        erased = has_id(documents, ids)
        for name, value in {"title": "", "text": "", "reason": "removed"}.items():
            documents = documents.set_column(
                documents.column_names.index(name), name, pc.if_else(erased, value, documents[name])
            )
    return documents


def still_there(part: Part, rows: np.ndarray) -> np.ndarray:
    reasons = part.outputs["extract"].read(["reason"])["reason"]
    return rows & pc.not_equal(reasons, "removed").fill_null(True).to_numpy()


def erase(part: Part, rows: np.ndarray) -> None:
    """Safe to kill at any point, and to call again."""
    output = part.outputs["extract"]
    if not still_there(part, rows).any() and output.required_manifest()["files"]:
        return
    ids = sorted({*erased_ids(part.workspace, part.name), *output.read(["id"])["id"].filter(rows).to_pylist()})
    vital.write(part.workspace.erased / f"{part.name}.json", ids)
    for step in _WITH_TEXT:
        paths: list[Place] = list((output.folder.parent / step).glob(f"{part.number:05}-*"))
        for path in sorted(paths, key=lambda path: path.suffix != ".json"):  # manifests first
            if path not in (output.file(), output.file("json")):
                delete(path)
    with opened(output.file()) as file:
        schema = file.schema_arrow
    output.rewrite(schema, (blanked(table, ids) for table in row_groups(output.file())))
