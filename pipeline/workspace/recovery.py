"""Tidies up after a job that was killed, or a file that was lost. The caller holds the lock."""

from pathlib import Path

from pipeline.workspace import vital
from pipeline.workspace.layout import Workspace
from pipeline.workspace.storage import MANIFEST, UNFINISHED, Place, names_in


def vital_files(workspace: Workspace) -> list[Place]:
    releases = [workspace.release(number) for number in workspace.releases()]
    erased = sorted({name.lstrip(".") for name in names_in(workspace.erased) if name.endswith(".json")})
    return [
        workspace.state_file,
        *(workspace.batch_file(batch.number) for batch in workspace.batches()),
        *(folder / name for folder in releases for name in (MANIFEST, "examples.json")),
        *(workspace.erased / name for name in erased),
    ]


def recover(workspace: Workspace) -> None:
    for path in vital_files(workspace):
        vital.mend(path)
    root = workspace.root
    if isinstance(root, Path):  # an object store shows nothing of an unfinished write
        for folder in ("", "batches/**/", "models/**/", "releases/**/", "takedowns/**/"):  # a run has its own lock
            for path in list(root.glob(f"{folder}.*{UNFINISHED}")):
                path.unlink(missing_ok=True)
