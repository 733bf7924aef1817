"""What a run shows of itself: metrics.jsonl, TensorBoard's events, the page of loss curves, and the progress bar."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from itertools import pairwise
from math import sumprod
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from pipeline import curves
from pipeline.progress import bar
from pipeline.workspace.storage import clear, replacing
from training.family import sizing_of
from training.run import Run

_SCALARS = ("loss", "eval_loss", "learning_rate", "gradient_norm", "stage", "tokens_per_second", "peak_memory")


class Journal:
    def __init__(self, run: Run, events: SummaryWriter, update: Callable[..., None], step_flops: list[float]) -> None:
        self._run, self._events, self._update, self._step_flops = run, events, update, step_flops
        self._bounds = run.plan().recipe.schedule.bounds()

    def log(self, line: dict[str, Any]) -> None:
        with (self._run.folder / "metrics.jsonl").open("a") as file:
            file.write(json.dumps(line) + "\n")
        _add(self._events, line)
        self._events.flush()

    def draw(self) -> None:
        if lines := self._run.metrics():
            with replacing(self._run.folder / "losses.html") as temporary:
                temporary.write_text(curves.page(self._run.folder.name, lines), "utf-8")

    def show(self, step: int, stage: int, loss: float, tokens_per_second: float, seconds_per_step: float) -> None:
        """Later stages take longer a step, by their FLOPs."""
        steps_left = (max(0, end - max(step, start)) for start, end in pairwise(self._bounds))
        left = seconds_per_step * sumprod(steps_left, self._step_flops) / self._step_flops[stage - 1]
        self._update(step, f"loss {loss:.2f}, {tokens_per_second:,.0f} tokens/s, {timedelta(seconds=round(left))} left")


@contextmanager
def journal_of(run: Run, stage: int, vocabulary_size: int) -> Iterator[Journal]:
    """Steps after the last checkpoint are about to be taken again, so they are forgotten."""
    plan, done = run.plan(), run.step()
    kept = [line for line in run.metrics() if line["step"] <= done] if done else []
    with replacing(run.folder / "metrics.jsonl") as temporary:
        temporary.write_text("".join(json.dumps(line) + "\n" for line in kept))
    clear(run.folder / "tensorboard")
    label = f"{plan.recipe_name}, stage {stage} of {len(plan.recipe.schedule.stages)}"
    with (
        SummaryWriter(run.folder / "tensorboard") as events,
        bar(label, plan.recipe.schedule.steps, done, even=False) as update,
    ):
        for line in kept:
            _add(events, line)
        yield Journal(run, events, update, sizing_of(plan.recipe).flops_by_stage(plan.recipe, vocabulary_size))


def _add(events: SummaryWriter, line: dict[str, Any]) -> None:
    for name in line.keys() & _SCALARS:
        events.add_scalar(name, line[name], line["step"])
    for name, loss in line.get("eval_losses", {}).items():
        events.add_scalar(f"eval_losses/{name}", loss, line["step"])
