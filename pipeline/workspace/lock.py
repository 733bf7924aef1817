"""One writer at a time. The kernel frees the lock when its holder dies, so none is ever stale."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.errors import WenmaiError

LOCK = ".lock"

_held: set[Path] = set()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder's lock. A process that has it already, for a whole job, may take it again for a stage."""
    folder = folder.resolve()
    if folder in _held:
        yield
        return
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / LOCK).open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise WenmaiError(f"Another job is writing to {folder}. Try again when it has ended.") from None
        _held.add(folder)
        try:
            yield
        finally:
            _held.remove(folder)
