"""Starts the processes of a run and waits for them. Megatron is never imported in the caller."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel

from pipeline.errors import WenmaiError
from training.layout import Layout
from training.run import Run


class Order(BaseModel):
    """What each process is told."""

    run: Path
    layout: Layout
    last_stage: int
    scratch: Path  # for the rendezvous, and for the message of an expected failure


def environment(processes: int) -> dict[str, str]:
    """The variables of a training process. The user's own win."""
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    variables = {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback, "CUDA_DEVICE_MAX_CONNECTIONS": "1"}
    # By default idle OpenMP threads spin so long that sharing the cores with another job slows training ninefold.
    variables["GOMP_SPINCOUNT"] = "10000"
    if processes > 1:
        variables["OMP_NUM_THREADS"] = str(max(1, (os.cpu_count() or 1) // processes))
    # Nothing here gains from torch.compile, which Megatron would otherwise run on its activation functions.
    return variables | {"TORCHDYNAMO_DISABLE": "1"} | os.environ


def train(run: Run, layout: Layout, last_stage: int, on_checkpoint: Callable[[], None] = lambda: None) -> None:
    """Bring the run to the end of `last_stage`."""
    with tempfile.TemporaryDirectory(prefix="wenmai-") as scratch:
        order = Order(run=run.folder, layout=layout, last_stage=last_stage, scratch=Path(scratch))
        command = [sys.executable, "-P", "-m", "training.worker", order.model_dump_json()]
        # A worker exits when its standard input closes, so none outlives this process. Its output is a log.
        workers = [
            subprocess.Popen([*command, str(rank)], env=environment(layout.processes), stdin=subprocess.PIPE, stdout=2)
            for rank in range(layout.processes)
        ]
        saved = run.step()
        try:
            while None in (statuses := [worker.poll() for worker in workers]) and not any(statuses):
                time.sleep(0.1)
                if (step := run.step()) > saved:
                    saved = step
                    on_checkpoint()
        finally:
            for worker in workers:
                worker.kill()
                worker.communicate()
        if (order.scratch / "error").exists():
            raise WenmaiError((order.scratch / "error").read_text("utf-8"))
        if any(statuses):
            status = next(filter(None, statuses))
            how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
            raise WenmaiError(f"A training process {how}. Run again to resume from step {run.step()}.")
