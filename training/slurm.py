"""Runs a stacking stage as a Slurm job, a task for each process, through submitit."""

import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Generator
from dataclasses import dataclass

import submitit

from pipeline.errors import UsageError
from pipeline.progress import console, log
from pipeline.sampling import digest
from pipeline.settings.sections import Slurm
from training.order import Order
from training.run import Run

_MOST_REQUEUES = 1000  # at the time limit. Each goes on from the last checkpoint
_SECONDS_BETWEEN_LOOKS = 2


@dataclass(frozen=True)
class _Task:
    order: Order

    def __call__(self) -> None:
        """Ends if the launcher's heartbeat does, since one that is killed outright cannot cancel the job."""
        job = submitit.JobEnvironment()
        variables = self.order.environment() | {"RANK": str(job.global_rank), "LOCAL_RANK": str(job.local_rank)}
        with subprocess.Popen(self.order.worker(), env=variables, stdin=subprocess.PIPE) as worker:
            for _ in self.order.while_launcher_lives():
                if worker.poll() is not None:
                    break
        if worker.returncode:
            os._exit(1)  # without the traceback that submitit would print

    def checkpoint(self) -> submitit.helpers.DelayedSubmission:
        """submitit calls this when the job is pre-empted or nears its time limit, and requeues what it returns."""
        return submitit.helpers.DelayedSubmission(self)


def on_slurm(order: Order, settings: Slurm) -> Generator[str | None]:
    """Yields None while the job waits or runs, and then what went wrong, if anything."""
    if not shutil.which("sbatch"):
        raise UsageError("slurm.partition is set, and there is no sbatch on the PATH.")
    name, nodes = f"wenmai-{digest(str(order.run)):016x}", order.layout.nodes
    tasks = order.layout.processes // nodes
    # The caller has the run's lock, so any job of this name is the orphan of a launcher that was killed.
    _cancel(name)
    executor = submitit.SlurmExecutor(
        order.scratch / "slurm", max_num_timeout=_MOST_REQUEUES, python=shlex.quote(sys.executable)
    )
    executor.update_parameters(
        job_name=name,
        partition=settings.partition,
        nodes=nodes,
        ntasks_per_node=tasks,
        cpus_per_task=settings.cpus_per_task,
        time=settings.minutes,
        stderr_to_stdout=True,
        srun_args=["--kill-on-bad-exit"],
        additional_parameters={"requeue": True}
        | ({"gpus-per-node": tasks} if order.layout.gpu else {})
        | settings.options,
    )
    try:
        job = executor.submit(_Task(order))
    except submitit.core.utils.FailedJobError as error:
        raise UsageError(f"Slurm refused the job: {str(error).strip()}") from None
    try:
        yield from _follow(job, name, order)
    finally:
        _cancel(name)


def _follow(job: submitit.Job, name: str, order: Order) -> Generator[str | None]:
    shown, state, looked = 0, "unknown", 0.0
    while state:
        if time.monotonic() - looked > _SECONDS_BETWEEN_LOOKS:
            before, state, looked = state, _state(name), time.monotonic()
            if state and state != before:
                log.info("Slurm job %s: %s", job.job_id, state.lower())
            if job.paths.stdout.exists():
                with job.paths.stdout.open("rb") as file:
                    file.seek(shown)
                    lines = file.read().rpartition(b"\n")[:2]
                shown += sum(map(len, lines))
                if lines[0]:
                    console.print(lines[0].decode(errors="replace"))
        yield None
    if not Run(order.run).finished(order.last_stage) and not order.stop.exists():
        yield f"Slurm job {job.job_id} ended before its stage did"


def _state(name: str) -> str:
    """Empty once the job has left the queue. `squeue`, unlike submitit's `sacct`, needs no accounting database."""
    asked = subprocess.run(
        ["squeue", "--me", "-h", "-o", "%T", "-n", name], capture_output=True, text=True, check=False
    )
    return "unknown" if asked.returncode else asked.stdout.strip()


def _cancel(name: str) -> None:
    subprocess.run(["scancel", "--me", "-n", name], check=False)
    while _state(name) not in ("", "unknown"):
        time.sleep(0.5)
