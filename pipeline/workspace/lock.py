"""One writer at a time. The kernel frees a folder's lock when its holder dies, so none is ever stale.

A job of several processes, as Airflow's are, also leaves a claim, which keeps others out between its tasks.
"""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.errors import Busy, UsageError
from pipeline.workspace.lease import leased
from pipeline.workspace.storage import Place, delete, read_manifest, write_json

LOCK, CLAIM = ".lock", ".claim"
CLAIM_SECONDS = 3600  # from a task's start or end. It outlasts the wait for a retry, and frees what a lost job held

_held: set[Place] = set()


@contextmanager
def locked(folder: Place, owner: str = "") -> Iterator[None]:
    """Hold the folder's lock. A process that has it already, for a whole job, may take it again for a stage.

    `owner` names a job of several processes, which has to `unclaim` the folder when it ends.
    """
    if folder in _held:
        yield
        return
    with _file_lock(folder) if isinstance(folder, Path) else leased(folder / LOCK):
        claim = read_manifest(folder / CLAIM)
        if claim and claim["owner"] != owner and time.time() < claim["until"]:
            raise Busy(folder, claim["owner"])
        _claim(folder, owner)
        _held.add(folder)
        try:
            yield
        finally:
            _held.remove(folder)
            _claim(folder, owner)


def unclaim(folder: Place, owner: str) -> None:
    if (read_manifest(folder / CLAIM) or {}).get("owner") == owner:
        delete(folder / CLAIM)


def _claim(folder: Place, owner: str) -> None:
    if owner:
        write_json(folder / CLAIM, {"owner": owner, "until": time.time() + CLAIM_SECONDS})


@contextmanager
def _file_lock(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError, NotADirectoryError:
        raise UsageError(f"{folder} cannot be a folder, because it is a file or lies under one.") from None
    with (folder / LOCK).open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Busy(folder) from None
        yield
