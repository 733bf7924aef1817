"""Starts the processes of a run and waits for them. Megatron is never imported in the caller."""

import shlex
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from importlib import import_module
from pathlib import Path

from pipeline.errors import WenmaiError
from pipeline.progress import log
from pipeline.settings.sections import Slurm
from pipeline.workspace.storage import delete, write_json
from training.layout import Layout
from training.node import ORDER, on_this_node
from training.order import SCRATCH, Order
from training.run import Run

_FOR_EXPORT = ("training.export.writing", "transformers.modeling_utils", "transformers.generation.utils")


def train(
    run: Run,
    layout: Layout,
    last_stage: int,
    slurm: Slurm,
    on_checkpoint: Callable[[], None] = lambda: None,
    blended: Sequence[Path] = (),
) -> None:
    """Bring the run to the end of `last_stage`. The caller has its lock."""
    for left_behind in run.folder.glob(f"{SCRATCH}*"):
        delete(left_behind)
    # Other nodes see the run's folder, but not this machine's temporary one.
    shared = run.folder if slurm.partition or layout.nodes > 1 else None
    with tempfile.TemporaryDirectory(prefix=SCRATCH, dir=shared, ignore_cleanup_errors=True) as scratch:
        order = Order(run=run.folder, layout=layout, last_stage=last_stage, scratch=Path(scratch), blended=[*blended])
        if slurm.partition:
            from training.slurm import on_slurm
        elif layout.nodes > 1:
            write_json(order.scratch / ORDER, order.model_dump(mode="json"))
            log.info("This run needs %d nodes. On each other: wenmai join %s", layout.nodes, shlex.quote(str(shared)))
        saved, failure = run.step(), None
        waiting = on_slurm(order, slurm) if slurm.partition else on_this_node(order, order.scratch, leads=True)
        ahead = list(_FOR_EXPORT) if last_stage == len(run.plan().recipe.schedule.stages) else []
        with order.stopping_on_sigterm(), order.beating(), closing(waiting):
            for failure in waiting:
                if ahead:  # while the processes are busy with their own imports
                    import_module(ahead.pop())
                time.sleep(0.1)
                if (step := run.step()) > saved:
                    saved = step
                    on_checkpoint()
                if failure or (order.stop.exists() and not order.started.exists()):
                    break
        if run.step() > saved:
            on_checkpoint()
        if order.error.exists():
            raise WenmaiError(order.error.read_text("utf-8"))
        if failure:
            raise WenmaiError(f"{failure}. Run again to resume from step {run.step()}.")
        if order.stop.exists() or not run.finished(last_stage):
            raise WenmaiError(f"Stopped by SIGTERM. Run again to resume from step {run.step()}.")
