"""Runs a command, and measures it. CPU time is the whole machine's, so that the JVM and the workers count."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

WENMAI = Path(sys.executable).with_name("wenmai")


class Cost(NamedTuple):
    seconds: float
    cpu: float
    peak_mb: float  # resident, summed over all of its processes
    log: str


def measure(command: Sequence[str | Path], cap_mb: float = float("inf")) -> Cost:
    """Fails if the command does, or if it takes more memory than the cap."""
    before, started, peak = psutil.cpu_times(), time.monotonic(), 0.0
    with tempfile.TemporaryFile("w+") as log, psutil.Popen(command, stdout=log, stderr=log) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children(recursive=True))) / 1e6)
            if peak > cap_mb:
                process.kill()
                raise MemoryError(f"{peak:.0f} MB, with a cap of {cap_mb:.0f}")
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                process.wait(0.2)
        seconds, after = time.monotonic() - started, psutil.cpu_times()
        log.seek(0)
        printed = log.read()
    if process.returncode:
        raise RuntimeError(printed)
    return Cost(seconds, after.user + after.system - before.user - before.system, peak, printed)


def cpu_seconds(work, clock=time.process_time) -> float:
    """The best of three."""
    taken = []
    for _ in range(3):
        started = clock()
        work()
        taken.append(clock() - started)
    return min(taken)
