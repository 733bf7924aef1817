"""One machine's share of a run's processes, under a torchrun agent."""

import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from pipeline.errors import UsageError, WenmaiError
from pipeline.progress import log
from pipeline.workspace.storage import read_json
from training.order import SCRATCH, Order
from training.run import Run

ORDER = "order.json"
_SECONDS_TO_SAVE = 120  # after a SIGTERM that reaches the agent too, which then ends its workers
_PATIENCE = 600  # seconds, which is also how long torchrun waits for the other nodes


def on_this_node(order: Order, logs: Path, leads: bool) -> Generator[str | None]:
    """Yields None while the processes run, and then what went wrong, if anything."""
    command, variables, layout = order.worker(), order.environment(), order.layout
    if has_agent := layout.gpu or layout.processes > 1:
        # With a file for its rendezvous and no shared TCP store, torchrun listens on no interface. The address is then
        # only a name that ranks the nodes, and the first node shows the progress.
        meeting = ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--rdzv-endpoint={order.scratch / 'agent'}"]
        meeting.append(f"--local-addr={'127.0.0.1' if leads else f'node-{socket.gethostname()}'}")
        sizes = [f"--nnodes={layout.nodes}", f"--nproc-per-node={layout.processes // layout.nodes}"]
        agent = [sys.executable, "-P", "-m", "torch.distributed.run", *sizes, *meeting, f"--log-dir={logs}"]
        command = [*agent, "--no-python", *command]
        variables["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = "1"
        variables.setdefault("TORCH_ELASTIC_SHUTDOWN_TIMEOUT", str(_SECONDS_TO_SAVE))
    else:
        variables |= {"RANK": "0", "LOCAL_RANK": "0"}
    # A worker exits when its standard input closes, so none outlives this process. Its output is a log. torchrun's
    # own report of a failure is a traceback, and goes to a file. A session of its own keeps signals from torchrun.
    with (
        (logs / "torchrun").open("w+") as report,
        subprocess.Popen(
            command, env=variables, stdin=subprocess.PIPE, stdout=2, stderr=report, start_new_session=has_agent
        ) as process,
    ):
        try:
            while process.poll() is None:
                yield None
        finally:
            process.kill()
        if process.returncode:
            report.seek(0)
            yield _failure(report.read(), process.returncode, layout.nodes)


def _failure(report: str, status: int, nodes: int) -> str:
    if f"got signal: {signal.SIGTERM:d}" in report:  # the agent passed it on, and waited for the checkpoint
        return "Stopped by SIGTERM"
    if "RendezvousTimeoutError" in report:
        return f"Not all {nodes} nodes joined within {_PATIENCE // 60} minutes"
    if first := re.search(r"failed \(exitcode: (-?\d+)\)", report):
        status = int(first[1])
    return "A training process " + (f"was killed by signal {-status}" if status < 0 else f"ended with status {status}")


def join(folder: Path) -> None:
    """Lend this machine to each stacking stage that `wenmai pretrain` starts in that folder, until the run ends."""
    run = Run(folder)
    if folder.parent.name != "runs":
        raise UsageError(f"{folder} is no run's folder. Give W/runs/RUN, as `wenmai pretrain` prints it.")
    if not folder.parent.parent.is_dir():
        raise UsageError(f"This machine does not see {folder}. The nodes need the run's folder at the same path.")
    log.info("Waiting for `wenmai pretrain` to ask for this machine.")
    while order := _next_order(run):
        log.info("Joining %s for stage %d", folder.name, order.last_stage)
        with (
            tempfile.TemporaryDirectory() as logs,
            order.stopping_on_sigterm(),
            closing(on_this_node(order, Path(logs), leads=False)) as waiting,
        ):
            failure, stopped = None, False
            for failure, _ in zip(waiting, order.while_launcher_lives(), strict=False):  # noqa: B007
                stopped = stopped or order.stop.exists()
        if stopped or not run.finished(order.last_stage):
            raise WenmaiError(f"{'The run has stopped' if stopped or not failure else failure}. See its first node.")


def _next_order(run: Run) -> Order | None:
    """One whose launcher is alive, or None once the run is finished."""
    beats: dict[Path, str | None] = {}
    deadline = time.monotonic() + _PATIENCE
    while not (run.exists() and run.finished()):
        for path in run.folder.glob(f"{SCRATCH}*/{ORDER}"):
            if stored := read_json(path):
                order = Order.model_validate(stored)
                beat = order.heartbeat()
                if beats.setdefault(path, beat) != beat and not run.finished(order.last_stage):
                    return order
        if time.monotonic() > deadline:
            raise WenmaiError(f"No `wenmai pretrain` with train.nodes above 1 is running in {run.folder}.")
        time.sleep(0.5)
    return None
