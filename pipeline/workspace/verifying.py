"""Checks every stored file against the checksum in its manifest."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pipeline.progress import bar
from pipeline.release import report
from pipeline.workspace import vital
from pipeline.workspace.layout import Workspace
from pipeline.workspace.recovery import vital_files
from pipeline.workspace.storage import MANIFEST, Files, Place, at_once, checksum, names_in, read_manifest, size_of

_READERS = 8


def verify(workspace: Workspace) -> tuple[int, list[tuple[Place, str]]]:
    """How many files were checked, and what is wrong with which."""
    faults = [
        (path, "missing or cut short")
        for file in vital_files(workspace)
        for path in (file, vital.spare_of(file))
        if read_manifest(path) is None
    ]
    listed: list[tuple[Place, Files]] = []
    for number in workspace.releases():
        folder = workspace.release(number)
        listed.append((folder, workspace.manifest(number)["files"]))
        faults += [(folder / "report.html", "missing or cut short")] * (not report.is_whole(folder))
    paths = list(_manifests(workspace))
    for path, manifest in zip(paths, at_once(read_manifest, paths, workspace.root), strict=True):
        if manifest is not None:
            listed.append((path.parent, manifest["files"]))
        elif path.exists():
            faults.append((path, "cut short"))

    entries = {folder / name: entry for folder, files in listed for name, entry in files.items()}
    hashed: dict[object, str] = {}

    def fault_of(path: Place) -> str | None:
        size = size_of(path)
        if size != entries[path]["bytes"]:
            return "missing" if size is None else f"{size:,} bytes, not {entries[path]['bytes']:,}"
        file = path.stat().st_ino if isinstance(path, Path) else path  # releases share most files
        hashed[file] = hashed.get(file) or checksum(path)
        return None if hashed[file] == entries[path]["sha256"] else "changed"

    with bar("verify", len(entries)) as update, ThreadPoolExecutor(_READERS) as pool:
        for done, (path, fault) in enumerate(zip(entries, pool.map(fault_of, entries), strict=True), 1):
            faults += [(path, fault)] if fault else []
            update(done, "")
    return len(entries), faults


def _manifests(workspace: Workspace) -> Iterator[Place]:
    """Where one is or may be. Output without one is unfinished, which is no fault."""
    batches = [workspace.batch(number) for number in workspace.numbered("batches")]
    steps = [batch / name for batch in batches for name in names_in(batch) if "." not in name]
    for folder in (*steps, workspace.takedowns):
        yield from (folder / name for name in names_in(folder) if name.endswith(".json"))
    yield from (workspace.model(name) / MANIFEST for name in names_in(workspace.root / "models"))
    yield from (workspace.shards(number) / MANIFEST for number in workspace.releases())
