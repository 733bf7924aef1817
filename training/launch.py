"""Starts the processes of a run and waits for them. Megatron is never imported in the caller."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path

from pydantic import BaseModel

from pipeline.errors import WenmaiError
from pipeline.settings.sections import Slurm
from training.layout import Layout
from training.run import Run


class Order(BaseModel):
    """What each process is told."""

    run: Path
    layout: Layout
    last_stage: int
    scratch: Path  # for the rendezvous, and for the message of an expected failure

    def worker(self) -> list[str]:
        return [sys.executable, "-P", "-m", "training.worker", self.model_dump_json()]


def environment(processes: int, nodes: int = 1) -> dict[str, str]:
    """The variables of a training process, which shares its machine with `processes - 1`. The user's own win."""
    variables = {"CUDA_DEVICE_MAX_CONNECTIONS": "1"}
    if nodes == 1:
        variables |= dict.fromkeys(
            ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), "lo0" if sys.platform == "darwin" else "lo"
        )
    # By default idle OpenMP threads spin so long that sharing the cores with another job slows training ninefold.
    variables["GOMP_SPINCOUNT"] = "10000"
    if processes > 1:
        variables["OMP_NUM_THREADS"] = str(max(1, (os.cpu_count() or 1) // processes))
    # Nothing here gains from torch.compile, which Megatron would otherwise run on its activation functions.
    return variables | {"TORCHDYNAMO_DISABLE": "1"} | os.environ


def train(
    run: Run, layout: Layout, last_stage: int, slurm: Slurm, on_checkpoint: Callable[[], None] = lambda: None
) -> None:
    """Bring the run to the end of `last_stage`."""
    # The nodes of a cluster see the run's folder, but not this machine's temporary one.
    with tempfile.TemporaryDirectory(prefix="unfinished-", dir=run.folder if slurm.partition else None) as scratch:
        order = Order(run=run.folder, layout=layout, last_stage=last_stage, scratch=Path(scratch))
        if slurm.partition:
            from training.slurm import on_slurm
        saved = run.step()
        with closing(on_slurm(order, slurm) if slurm.partition else _here(order)) as waiting:
            for failure in waiting:
                if failure:
                    expected = order.scratch / "error"
                    resume = f"{failure}. Run again to resume from step {run.step()}."
                    raise WenmaiError(expected.read_text("utf-8") if expected.exists() else resume)
                time.sleep(0.1)
                if (step := run.step()) > saved:
                    saved = step
                    on_checkpoint()


def _here(order: Order) -> Generator[str | None, None, None]:
    """Yields None while the processes run, and then what went wrong, if anything."""
    command, variables = order.worker(), environment(order.layout.processes)
    if order.layout.gpu or order.layout.processes > 1:
        # With a file for its rendezvous and no shared TCP store, torchrun listens on no interface.
        meeting = ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--rdzv-endpoint={order.scratch / 'agent'}"]
        options = [f"--nproc-per-node={order.layout.processes}", *meeting, "--local-addr=127.0.0.1", "--no-python"]
        command = [
            sys.executable,
            "-P",
            "-m",
            "torch.distributed.run",
            *options,
            f"--log-dir={order.scratch}",
            *command,
        ]
        variables["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = "1"
    else:
        variables |= {"RANK": "0", "LOCAL_RANK": "0"}
    # A worker exits when its standard input closes, so none outlives this process. Its output is a log. torchrun's
    # own report of a failure is a traceback, and goes to a file.
    with (
        (order.scratch / "torchrun").open("w+") as report,
        subprocess.Popen(command, env=variables, stdin=subprocess.PIPE, stdout=2, stderr=report) as process,
    ):
        while process.poll() is None:
            yield None
        if process.returncode:
            report.seek(0)
            first = re.search(r"failed \(exitcode: (-?\d+)\)", report.read())
            status = int(first[1]) if first else process.returncode
            yield "A training process " + (
                f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
            )
