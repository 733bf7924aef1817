"""A release's files are second names for files of the batches."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from pipeline.progress import log
from pipeline.workspace.outputs import Output
from pipeline.workspace.storage import Files, Place, at_once, damaged, share

Stored = dict[str, tuple[Place, Mapping[str, Any]]]  # by name in a release: the batch's file, and its manifest entry


def link(folder: Place, files: Stored) -> dict[str, Any]:
    """Returns the files as a manifest lists them."""
    at_once(lambda name: share(files[name][0], folder / name), list(files), folder)
    return {name: entry for name, (_, entry) in files.items()}


def borrow(output: Output, folders: Iterable[Place]) -> bool:
    """Take the same output from another folder, if one has it."""
    for other in (replace(output, folder=folder) for folder in folders):
        if manifest := other.manifest():
            for name in (*manifest["files"], other.file("json").name):
                share(other.folder / name, output.folder / name)
            return True
    return False


def mend(folders: Iterable[tuple[Place, Files]], whole: Stored) -> int:
    """Link again each file that a folder has lost and a batch still has. Returns how many."""
    mended = 0
    for folder, listed in folders:
        same = {name: entry for name, entry in listed.items() if name in whole and whole[name][1] == entry}
        for name in damaged(folder, same):
            log.warning("%s is missing or cut short, and is restored.", folder / name)
            share(whole[name][0], folder / name)
            mended += 1
    return mended
