"""Takes a run from its last checkpoint to the end of a stacking stage."""

import math
import time
from contextlib import nullcontext
from pathlib import Path

import torch
import torch.distributed as dist

from pipeline.errors import WenmaiError
from pipeline.progress import bar
from training import checkpoints
from training.data import Data
from training.layout import Layout
from training.model.stage import Stage
from training.model.weights import grow, initialise
from training.run import Run
from training.trainer import Trainer

_LOG_EVERY, _EVALUATIONS = 10, 10


def train(run: Run, layout: Layout, last_stage: int) -> None:
    plan = run.plan()
    data = Data(run.folder / plan.shards, plan.recipe)
    for number in range(1, last_stage + 1):
        if run.step() < plan.recipe.schedule.bounds()[number]:
            _train_stage(run, layout, data, number)


def _train_stage(run: Run, layout: Layout, data: Data, number: int) -> None:
    schedule = run.plan().recipe.schedule
    done, end = run.step(), schedule.bounds()[number]
    stage, trainer = _prepare(run, layout, data, number)
    tokens = checkpoints.tokens_seen(run, done)
    leads = dist.get_rank() == 0
    if leads:
        run.rewind_metrics(done)
    untrained = None if done else trainer.held_out_loss()
    evaluate_every = _LOG_EVERY * max(1, schedule.steps // _EVALUATIONS // _LOG_EVERY)
    started = saved = time.monotonic()
    tokens_before = tokens

    label = f"{run.plan().recipe_name}, stage {number} of {len(schedule.stages)}"
    with bar(label, schedule.steps, done) if leads else nullcontext() as update:
        for step in range(done + 1, end + 1):
            loss, used = trainer.step(step - 1, schedule.rate(step - 1, number))
            if not math.isfinite(loss):
                raise WenmaiError(
                    f"The loss or its gradient is not finite at step {step}. The last good checkpoint, of step "
                    f"{run.step()}, is kept. Try a new run with a lower learning rate."
                )
            tokens += used
            if untrained is not None and leads:
                run.log({"step": 0, "stage": number, "tokens": 0, "loss": loss, "eval_loss": untrained})
            untrained = None
            if step % _LOG_EVERY and step < end:
                continue
            line = {"step": step, "stage": number, "tokens": tokens, "loss": loss}
            if step % evaluate_every == 0 or step == end:
                line["eval_loss"] = trainer.held_out_loss()
            if update:
                run.log(line)
                update(
                    step, f"loss {loss:.2f}, {(tokens - tokens_before) / (time.monotonic() - started):,.0f} tokens/s"
                )
            if step == end or _anywhere(time.monotonic() - saved >= 60 * layout.checkpoint_minutes, layout):
                checkpoints.save(run, step, stage, trainer.optimizer, tokens)
                saved = time.monotonic()


def _prepare(run: Run, layout: Layout, data: Data, number: int) -> tuple[Stage, Trainer]:
    """A stage starts with a new optimiser. Within one, the optimiser resumes too."""
    plan, done = run.plan(), run.step()
    depths = plan.recipe.schedule.stages
    stage = Stage(plan.recipe, depths[number - 1], data.vocabulary_size, layout).cuda()
    resuming = done > plan.recipe.schedule.bounds()[number - 1]
    if not resuming and number > 1:
        grow(stage, run.checkpoint(done), depths[number - 2], depths[number - 1])
    elif not resuming and plan.start_from:
        earlier = Run(run.folder / Path(plan.start_from))
        grow(stage, earlier.checkpoint(earlier.step()), earlier.plan().recipe.schedule.stages[-1], depths[0])
    elif not resuming:
        initialise(stage, plan.recipe)
    trainer = Trainer(stage, data, plan.recipe, layout)
    if resuming:
        checkpoints.resume(run, done, stage, trainer.optimizer)
    return stage, trainer


def _anywhere(condition: bool, layout: Layout) -> bool:
    """Clocks differ between processes, and all of them have to save together."""
    votes = torch.tensor([int(condition)], device="cuda" if layout.gpu else "cpu")
    dist.all_reduce(votes)
    return bool(votes.item())
