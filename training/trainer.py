"""The model at one depth with its optimiser: a step, and a held-out loss, under any layout."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from megatron.core import parallel_state
from megatron.core.distributed import DistributedDataParallel, DistributedDataParallelConfig
from megatron.core.optimizer import OptimizerConfig, get_megatron_optimizer
from megatron.core.pipeline_parallel import get_forward_backward_func
from torch import Tensor

from training.data import Batch, Data, Examples
from training.layout import Layout
from training.model.stage import Stage
from training.objectives.example import IGNORED
from training.recipe import Recipe

_HELD_OUT_EXAMPLES = 256


class Trainer:
    def __init__(self, stage: Stage, data: Data, recipe: Recipe, layout: Layout) -> None:
        """`stage` has its first weights already."""
        self._data, self._batch, self._layout = data, recipe.data.batch, layout
        self._device = next(stage.parameters()).device
        # The position tables' gradients are summed across stages after the passes, so nothing may overlap with them.
        sharing = DistributedDataParallelConfig(grad_reduce_in_fp32=True, overlap_grad_reduce=False)
        self._model = DistributedDataParallel(stage.config, sharing, stage)
        config = OptimizerConfig(
            lr=recipe.schedule.learning_rate,
            weight_decay=recipe.schedule.weight_decay,
            adam_beta2=0.95,
            bf16=layout.bf16,
            params_dtype=stage.config.params_dtype,
        )
        self.optimizer = get_megatron_optimizer(config, [self._model])

    def step(self, number: int, rate: float) -> tuple[float, int]:
        """Take update `number`, from 0. Returns its loss (NaN if the gradient is not finite) and its tokens."""
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self._model.zero_grad_buffer()
        self.optimizer.zero_grad()
        loss, labels, used = self._passes(self._data.train, number, forward_only=False)
        _, norm, _ = self.optimizer.step()
        return loss / labels + 0 * float(norm), int(used)

    @torch.no_grad()
    def held_out_loss(self) -> float:
        """On the same examples, corrupted in the same way, every time."""
        batches = -(-min(self._data.held_out.windows, _HELD_OUT_EXAMPLES) // self._batch)
        totals = [self._passes(self._data.held_out, number, forward_only=True) for number in range(batches)]
        return sum(loss for loss, _, _ in totals) / sum(labels for _, labels, _ in totals)

    def _passes(self, examples: Examples, number: int, forward_only: bool) -> list[float]:
        """Run one batch. Every process gets its summed loss, its number of labels, and the corpus tokens in it."""
        size, share = self._layout.micro_batch, self._batch // self._layout.data
        first = number * self._batch + parallel_state.get_data_parallel_rank() * share
        batches = (examples.batch(range(at, at + size), self._device) for at in range(first, first + share, size))
        results = get_forward_backward_func()(
            forward_step_func=_forward,
            data_iterator=batches,
            model=[self._model],
            num_microbatches=share // size,
            seq_length=self._data.objective.encoder_length + self._data.objective.decoder_length,
            micro_batch_size=size,
            forward_only=forward_only,
        )
        totals = sum(results, torch.zeros(3, dtype=torch.float64, device=self._device))
        dist.all_reduce(totals)
        return (totals / self._layout.tensor).tolist()


def _forward(batches: Iterator[Batch], model: Any) -> tuple[Tensor, Any]:
    batch = next(batches)
    return model(batch), partial(_report, batch)


def _report(batch: Batch, loss: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    labels = (batch.labels != IGNORED).sum().int()
    return loss, labels, torch.stack([loss.detach(), labels, labels.new_tensor(batch.used)]).double()
