"""One writer at a time. The kernel frees a folder's lock when its holder dies, so none is ever stale."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.errors import Busy
from pipeline.workspace.lease import leased
from pipeline.workspace.storage import Place

LOCK = ".lock"

_held: set[Place] = set()


@contextmanager
def locked(folder: Place) -> Iterator[None]:
    """Hold the folder's lock. A process that has it already, for a whole job, may take it again for a stage."""
    if folder in _held:
        yield
        return
    with _file_lock(folder) if isinstance(folder, Path) else leased(folder / LOCK):
        _held.add(folder)
        try:
            yield
        finally:
            _held.remove(folder)


@contextmanager
def _file_lock(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / LOCK).open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Busy(folder) from None
        yield
