"""The model of one stacking stage with its optimiser: a step, and a held-out loss, under any layout."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from megatron.core import parallel_state
from megatron.core.distributed import DistributedDataParallel, DistributedDataParallelConfig
from megatron.core.pipeline_parallel import get_forward_backward_func
from torch import Tensor

from training.data.batch import Batch, pack
from training.data.examples import Data, Examples
from training.layout import Layout
from training.model.stage import Stage
from training.model.weights import initialise
from training.optimiser import Optimiser
from training.recipe import Recipe


class Outcome(NamedTuple):
    loss: float
    gradient_norm: float
    learning_rate: float
    tokens: int


class Trainer:
    def __init__(self, recipe: Recipe, number: int, done: int, data: Data, layout: Layout) -> None:
        """For stacking stage `number`, after `done` steps. After any, the weights are still to be loaded."""
        self._recipe, self._number, self._data, self._layout = recipe, number, data, layout
        self.stage = Stage(recipe, number, data.vocabulary_size, layout).cuda()
        self.stage.gate = recipe.schedule.gate(done, number)
        if not done:
            initialise(self.stage, recipe)
        self._device = next(self.stage.parameters()).device
        # The position tables' gradients are summed across stages after the passes, so nothing may overlap with them.
        sharing = DistributedDataParallelConfig(grad_reduce_in_fp32=True, overlap_grad_reduce=False)
        self._model = DistributedDataParallel(self.stage.config, sharing, self.stage)
        self.optimiser = Optimiser(self.stage, recipe.schedule, done)

    def step(self, done: int) -> Outcome:
        rate = self._recipe.schedule.rate(done, self._number)
        self.optimiser.set_rate(rate)
        self._model.zero_grad_buffer()
        self.optimiser.zero_grad()
        loss, labels, used = self._passes(self._data.train, done, forward_only=False)
        _, norm, _ = self.optimiser.step()
        self.stage.gate = self._recipe.schedule.gate(done + 1, self._number)
        return Outcome(loss / labels, float(norm), rate, int(used))

    @torch.no_grad()
    def held_out_loss(self) -> float:
        """On the same examples, corrupted in the same way, every time."""
        batches = -(-min(len(self._data.held_out), self._recipe.data.held_out_examples) // self._recipe.data.batch)
        totals = [self._passes(self._data.held_out, number, forward_only=True) for number in range(batches)]
        return sum(loss for loss, _, _ in totals) / sum(labels for _, labels, _ in totals)

    def _passes(self, examples: Examples, number: int, forward_only: bool) -> list[float]:
        """Run one batch. Every process gets its summed loss, its number of labels, and the corpus tokens in it."""
        batch, layout, size = self._recipe.data.batch, self._layout, self._layout.micro_batch
        # Ranks take turns, so that each gets long and short targets alike.
        mine = range(number * batch, (number + 1) * batch)[parallel_state.get_data_parallel_rank() :: layout.data]
        groups = ([examples[i] for i in mine[at : at + size]] for at in range(0, len(mine), size))
        results = get_forward_backward_func()(
            forward_step_func=_forward,
            data_iterator=(pack(g, examples.objective.encoder_length, layout.tensor, self._device) for g in groups),
            model=[self._model],
            num_microbatches=len(mine) // size,
            seq_length=layout.tensor,  # unused: the stages tell each other their shapes
            micro_batch_size=size,
            forward_only=forward_only,
        )
        totals = torch.zeros(3, dtype=torch.float64, device=self._device)
        for loss, labels, used in results:
            totals += torch.stack([loss, loss.new_full((), labels), loss.new_full((), used)])
        dist.all_reduce(totals)
        return (totals / layout.tensor).tolist()


def _forward(batches: Iterator[Batch], model: Any) -> tuple[Tensor, Any]:
    batch = next(batches)
    return model(batch), partial(_report, len(batch.labels), batch.used)


def _report(labels: int, used: int, loss: Tensor) -> tuple[Tensor, Tensor, tuple[Tensor, int, int]]:
    return loss, loss.new_full((), labels, dtype=torch.int), (loss.detach(), labels, used)
