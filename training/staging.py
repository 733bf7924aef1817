"""Megatron reads and writes local files. A run in an object store is trained in a mirror, which is kept in step."""

from contextlib import suppress
from pathlib import Path

from pipeline.workspace.layout import Workspace
from pipeline.workspace.mirror import mirror, pull, push
from pipeline.workspace.storage import MANIFEST, Place, delete, read_json, sizes_under, write_json
from training.run import Run

_LISTING = "files.json"  # written last, so that a checkpoint that is half uploaded does not exist
_REWRITTEN = ("metrics.jsonl", "losses.html")


def fetch_run(folder: Place) -> Run:
    local = mirror(folder)
    if local != folder:
        files = read_json(folder / _LISTING) or {}
        for name in sizes_under(local).keys() - files.keys():
            delete(local / "/".join(name.split("/")[:2]))
        pull(folder, files)
    return Run(local)


def fetch_shards(workspace: Workspace, release: int) -> Path:
    return fetch_listed(workspace.shards(release))


def fetch_listed(folder: Place) -> Path:
    """The files that its manifest lists."""
    if mirror(folder) != folder and (manifest := read_json(folder / MANIFEST)):
        write_json(pull(folder, manifest["files"]) / MANIFEST, manifest)
    return mirror(folder)


def store_run(folder: Place) -> None:
    local = mirror(folder)
    if local != folder:
        before = read_json(folder / _LISTING) or {}
        files = {name: {"bytes": size} for name, size in sizes_under(local).items() if "unfinished" not in name}
        push(folder, (name for name in files if files[name] != before.get(name) or name in _REWRITTEN))
        write_json(folder / _LISTING, files)
        for name in before.keys() - files.keys():
            delete(folder / name)


def store_while_training(folder: Place) -> None:
    with suppress(FileNotFoundError):  # the trainer has dropped an old checkpoint meanwhile, and the next try will do
        store_run(folder)
