"""Takes a run from its last checkpoint to the end of a stacking stage."""

import gc
import math
import time
from collections.abc import Callable
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from pipeline.errors import WenmaiError
from training import checkpoints
from training.checkpoints import Spent
from training.data.examples import Data
from training.encoders.data.batches import Batches
from training.encoders.recipe import EncoderRecipe
from training.encoders.trainer import EncoderTrainer
from training.journal import journal_of
from training.layout import Layout
from training.memory import Meter, require_room
from training.optimiser import WEIGHT
from training.order import Order
from training.run import Run
from training.stepping import Outcome, Stepper
from training.trainer import Trainer

_LOG_EVERY, _EVALUATIONS = 10, 10


def train(order: Order, stop: Callable[[], bool]) -> None:
    """Returns early, after a checkpoint, if it is asked to stop."""
    run = Run(order.run)
    plan = run.plan()
    if isinstance(plan.recipe, EncoderRecipe):
        data: Any = Batches(run, plan.recipe, order.blended)
    else:
        data = Data(plan.recipe, run.folder / plan.shards, order.blended)
    require_room(plan.recipe, data.vocabulary_size, order.layout)
    meter = Meter(order.layout)
    for number in range(1, order.last_stage + 1):
        if run.finished(number):
            continue
        with closing(prepare(run, order.layout, data, number)) as trainer:
            if not _train_stage(run, order, trainer, data.vocabulary_size, meter, stop):
                return
        del trainer
        gc.collect()  # Megatron's hooks keep the shallower model alive in a cycle


def prepare(run: Run, layout: Layout, data: Any, number: int) -> Stepper:
    """With the weights and moments of the last checkpoint, stacked if that is the end of the stage before."""
    plan, done = run.plan(), run.step()
    schedule = plan.recipe.schedule
    if isinstance(plan.recipe, EncoderRecipe):
        trainer: Stepper = EncoderTrainer(number, done, data, layout, run.first_weights)
    else:
        trainer = Trainer(plan.recipe, number, done, data, layout)
    if done:
        depth = trainer.stage.depth if done > schedule.bounds()[number - 1] else trainer.stage.depth_before
        checkpoints.load(run.checkpoint(done), depth, trainer.stage, trainer.optimiser)
    elif plan.start_from and isinstance(trainer, Trainer):
        earlier = Run(run.folder / Path(plan.start_from))
        depth = earlier.plan().recipe.schedule.stages[-1]
        checkpoints.load(earlier.checkpoint(earlier.step()), depth, trainer.stage, trainer.optimiser, moments=False)
    return trainer


def _train_stage(
    run: Run, order: Order, trainer: Stepper, vocabulary_size: int, meter: Meter, stop: Callable[[], bool]
) -> bool:
    """Whether it got to the end."""
    schedule, number, done = trainer.schedule, trainer.number, run.step()
    end, evaluate_every = schedule.bounds()[number], _LOG_EVERY * max(1, schedule.steps // _EVALUATIONS // _LOG_EVERY)
    spent = before = checkpoints.spent(run, done)
    labels = {"stage": number, "layers": [trainer.stage.depth.encoder, trainer.stage.depth.decoder]}
    untrained, saved = {} if done else trainer.held_out(), time.monotonic()
    order.started.touch()

    with journal_of(run, number, vocabulary_size) if dist.get_rank() == 0 else nullcontext() as journal:
        for step in range(done + 1, end + 1):
            started = time.monotonic()
            outcome = trainer.step(step - 1)
            spent = Spent(spent.tokens + outcome.tokens, spent.seconds + time.monotonic() - started)
            speed = (spent.tokens - before.tokens) / (spent.seconds - before.seconds)
            _require_finite(run, step, outcome.loss, outcome.gradient_norm)

            lines: list[dict[str, Any]] = []
            if step == 1:
                lines.append({"step": 0, **labels, "tokens": 0, "loss": outcome.loss, **untrained})
            if logged := step % _LOG_EVERY == 0 or step == end:
                lines.append({"step": step, **labels, **_measures(outcome, spent, speed), "peak_memory": meter.peak()})
            if evaluated := step % evaluate_every == 0 or step == end:
                lines[-1] |= trainer.held_out()
                _require_finite(run, step, lines[-1]["eval_loss"])
            due = logged and time.monotonic() - saved >= 60 * order.layout.checkpoint_minutes
            due, stopping = _anywhere(due or step == end, stop())
            if journal:
                for line in lines:
                    journal.log(line)
                journal.show(step, number, outcome.loss, speed, (spent.seconds - before.seconds) / (step - done))
                if evaluated or due or stopping:
                    journal.draw()
            if due or stopping:
                _save(run, step, trainer, spent)
                saved = time.monotonic()
            if stopping:
                return False
    return True


def _measures(outcome: Outcome, spent: Spent, speed: float) -> dict[str, float]:
    return outcome._asdict() | {
        "tokens": spent.tokens,
        "seconds": round(spent.seconds, 2),
        "tokens_per_second": round(speed),
    }


def _save(run: Run, step: int, trainer: Stepper, spent: Spent) -> None:
    """A step can ruin the weights while its own loss, which came before, is finite."""
    (ruined,) = _anywhere(not all(tensors[WEIGHT].isfinite().all() for tensors in trainer.optimiser.tensors.values()))
    _require_finite(run, step, math.nan if ruined else 0)
    checkpoints.save(run, step, trainer.stage, trainer.optimiser, spent)


def _require_finite(run: Run, step: int, *values: float) -> None:
    if not all(map(math.isfinite, values)):
        kept = f"The last good checkpoint, of step {run.step()}, is kept. " if run.step() else ""
        raise WenmaiError(
            f"The loss or its gradient is not finite at step {step}. {kept}Try a new run with a lower learning rate."
        )


def _anywhere(*conditions: bool) -> list[bool]:
    """Processes see their clocks and signals differently, and all of them have to save together."""
    votes = torch.tensor(conditions, dtype=torch.int, device=torch.cuda.current_device())
    dist.all_reduce(votes)
    return votes.bool().tolist()
