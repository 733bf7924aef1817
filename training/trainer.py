"""A step of a T5 or a GPT, and its held-out loss."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from megatron.core import parallel_state
from torch import Tensor

from training.data.batch import Batch, pack
from training.data.examples import Data, Examples
from training.layout import Layout
from training.model.stage import Stage
from training.model.weights import initialise
from training.recipe import Recipe
from training.stepping import Outcome, Stepper


class Trainer(Stepper):
    def __init__(self, recipe: Recipe, number: int, done: int, data: Data, layout: Layout) -> None:
        """For stacking stage `number`, after `done` steps. After any, the weights are still to be loaded."""
        self._recipe, self._data = recipe, data
        stage = Stage(recipe, number, data.vocabulary_size, layout).cuda()
        if not done:
            initialise(stage, recipe)
        super().__init__(stage, recipe.schedule, number, done, layout)

    def build(self, step: int) -> list[Batch]:
        return self._batches(self._data.train, step)

    def step(self, done: int) -> Outcome:
        self.begin(self.schedule.rate(done, self.number))
        loss, labels, used = self._passes(next(self.ahead), forward_only=False)
        return self.end(done, loss / labels, int(used))

    @torch.no_grad()
    def held_out(self) -> dict[str, Any]:
        """On the same examples, corrupted in the same way, every time."""
        batches = -(-min(len(self._data.held_out), self._recipe.data.held_out_examples) // self._recipe.data.batch)
        totals = [self._passes(self._batches(self._data.held_out, n), forward_only=True) for n in range(batches)]
        return {"eval_loss": sum(loss for loss, _, _ in totals) / sum(labels for _, labels, _ in totals)}

    def _batches(self, examples: Examples, number: int) -> list[Batch]:
        batch, layout, size = self._recipe.data.batch, self.layout, self.layout.micro_batch
        # Ranks take turns, so that each gets long and short targets alike.
        mine = range(number * batch, (number + 1) * batch)[parallel_state.get_data_parallel_rank() :: layout.data]
        groups = ([examples[i] for i in mine[at : at + size]] for at in range(0, len(mine), size))
        return [pack(group, examples.objective.encoder_length, layout.tensor) for group in groups]

    def _passes(self, batches: list[Batch], forward_only: bool) -> list[float]:
        """Every process gets the step's summed loss, its number of labels, and the corpus tokens in it."""
        results = self.passes(_forward, batches, forward_only)
        totals = torch.zeros(3, dtype=torch.float64, device=self.device)
        for loss, labels, used in results:
            totals += torch.stack([loss, loss.new_full((), labels), loss.new_full((), used)])
        dist.all_reduce(totals)
        return (totals / self.layout.tensor).tolist()


def _forward(batches: Iterator[Batch], model: Any) -> tuple[Tensor, Any]:
    batch = next(batches)
    return model(batch), partial(_report, len(batch.labels), batch.used)


def _report(labels: int, used: int, loss: Tensor) -> tuple[Tensor, Tensor, tuple[Tensor, int, int]]:
    return loss, loss.new_full((), labels, dtype=torch.int), (loss.detach(), labels, used)
