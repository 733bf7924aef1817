"""The lock on an object store: a lease that its holder keeps renewing.

Leases are numbered objects, and the highest counts. Taking one is creating the next number, which the store lets
only one job do. A lease has expired when it is seen not to change for a while, so no two clocks are compared.
"""

import json
import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil
from upath import UPath

from pipeline.errors import Busy, WenmaiError
from pipeline.progress import log
from pipeline.workspace.storage import delete, names_in, read_json

RENEW_SECONDS, EXPIRY_SECONDS = 3.0, 60.0


@contextmanager
def leased(leases: UPath) -> Iterator[None]:
    holder = {"machine": _machine(), "pid": os.getpid(), "started": psutil.Process().create_time()}
    lease = _take(leases, holder)
    ended, lost = threading.Event(), threading.Event()
    renewer = threading.Thread(target=_renew, args=(lease, holder, ended, lost), daemon=True)
    # A job in the background ignores SIGINT, so the renewer stops it with another signal.
    in_main = threading.current_thread() is threading.main_thread()
    handler = signal.signal(signal.SIGUSR1, signal.default_int_handler) if in_main else None
    renewer.start()
    try:
        yield
    except KeyboardInterrupt:
        if not lost.is_set():
            raise
        raise WenmaiError(f"The lease on {leases.parent} could not be renewed. Run again to go on.") from None
    finally:
        ended.set()
        renewer.join()
        if in_main:
            signal.signal(signal.SIGUSR1, handler)
        with suppress(Exception):  # a lease that cannot be freed expires
            lease.write_bytes(b"{}")


def _take(leases: UPath, holder: dict[str, Any]) -> UPath:
    earlier = names_in(leases)
    if earlier and _is_held(leases / earlier[-1]):
        raise Busy(leases.parent)
    lease = leases / f"{int(earlier[-1]) + 1 if earlier else 1:012}"
    try:
        lease.fs.pipe_file(lease.path, json.dumps(holder).encode(), mode="create")
    except OSError:  # stores differ in how they refuse
        if not lease.exists():
            raise
        raise Busy(leases.parent) from None
    if not _is_newest(lease):  # the number was free only because a later holder had cleared it away
        raise Busy(leases.parent)
    for name in earlier:
        delete(leases / name)
    return lease


def _is_held(lease: UPath) -> bool:
    holder = read_json(lease)
    if not holder:
        return False
    if holder["machine"] == _machine():
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(holder["pid"])
            return abs(process.create_time() - holder["started"]) < 1 and process.status() != psutil.STATUS_ZOMBIE
        return False
    log.info("A job on another machine has the lease. Waiting up to %.0f s to see if it is alive.", EXPIRY_SECONDS)
    deadline = time.monotonic() + EXPIRY_SECONDS
    while time.monotonic() < deadline:
        time.sleep(RENEW_SECONDS / 3)
        if (now := read_json(lease)) != holder:
            return now != {}
    return False


def _renew(lease: UPath, holder: dict[str, Any], ended: threading.Event, lost: threading.Event) -> None:
    """Interrupts the job if its lease was taken over, or is halfway to that."""
    renewed = time.monotonic()
    while not ended.wait(RENEW_SECONDS):
        with suppress(Exception):  # whatever the store's client raises, the next try may succeed
            if not _is_newest(lease):
                break
            lease.write_bytes(json.dumps(holder | {"renewed": time.time()}).encode())
            renewed = time.monotonic()
        if time.monotonic() - renewed > EXPIRY_SECONDS / 2:
            break
    if not ended.is_set():
        lost.set()
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR1)


def _is_newest(lease: UPath) -> bool:
    return names_in(lease.parent)[-1:] == [lease.name]


def _machine() -> str:
    """Process ids compare only within this. Containers may share a host name, but not their first process."""
    return f"{socket.gethostname()} {psutil.Process(min(pid for pid in psutil.pids() if pid)).create_time():.2f}"
