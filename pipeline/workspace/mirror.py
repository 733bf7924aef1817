"""Local copies of folders in an object store, for the libraries that open only local files.

A local folder is its own mirror, and nothing here touches it.
"""

import os
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from pipeline.workspace.storage import Files, Place, at_once, copy, damaged


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    # An executor's worker is not left to clean up after itself, so it uses the folder that Spark clears.
    return tempfile.TemporaryDirectory(
        prefix="wenmai-", dir=os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0] or None
    )


def mirror(folder: Place) -> Path:
    """Where this process keeps its copy. Mirrors lie to each other as their folders do."""
    return folder if isinstance(folder, Path) else Path(_scratch().name, folder.path)


def pull(folder: Place, files: Files) -> Path:
    """The mirror, with these files in it."""
    local = mirror(folder)
    if local != folder:
        at_once(lambda name: copy(folder / name, local / name), damaged(local, files), folder)
    return local


def push(folder: Place, names: Iterable[str]) -> None:
    local = mirror(folder)
    if local != folder:
        at_once(lambda name: copy(local / name, folder / name), list(names), folder)
