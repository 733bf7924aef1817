"""An encoder's step, which trains one task, and its held-out losses."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from megatron.core import parallel_state
from torch import Tensor

from training.encoders.data.batch import Batch
from training.encoders.data.batches import Batches
from training.encoders.model.network import Network
from training.encoders.model.weights import initialise
from training.encoders.turns import phases
from training.layout import Layout
from training.stepping import Outcome, Stepper


class EncoderTrainer(Stepper):
    def __init__(self, number: int, done: int, data: Batches, layout: Layout, start: Path) -> None:
        """For stacking stage `number`, after `done` steps. After any, the weights are still to be loaded."""
        network = Network(data, number, layout).cuda()
        if not done:
            initialise(network, data, start)
        self._data, self._phases = data, phases(data.recipe)
        share, rank = data.recipe.data.batch // layout.data, parallel_state.get_data_parallel_rank()
        self._mine = range(rank * share, (rank + 1) * share)
        super().__init__(network, data.recipe.schedule, number, done, layout)

    def build(self, step: int) -> list[Batch]:
        return self._data.passes(int(self._data.turns[step]), step, self._mine, self.layout.micro_batch)

    def step(self, done: int) -> Outcome:
        task, schedule = int(self._data.turns[done]), self.schedule
        weights = [objective.weight_at(done, schedule.steps) for objective in self._data.tasks[task]]
        # A task that comes in has a warm-up of its own.
        starts = np.cumsum(self._phases.sum(1))
        since = done - max(starts[starts <= done], default=-schedule.steps)
        rate = schedule.rate(done, self.number) * min(1, (since + 1) / max(1, schedule.re_warm_up * schedule.steps))
        self.begin(float(rate), self.stage.idle(task))
        sums, counts, characters = self._passes(next(self.ahead), weights, forward_only=False)
        return self.end(done, float(weights @ (sums / counts.clip(1))), characters)

    @torch.no_grad()
    def held_out(self) -> dict[str, Any]:
        """Of each objective, on the same examples every time. `eval_loss` is the mean of a step at full weights."""
        each: dict[str, float] = {}
        recipe, total = self._data.recipe, 0.0
        for task, (name, objectives) in enumerate(zip(recipe.tasks, self._data.tasks, strict=True)):
            weights, totals = [objective.weight for objective in objectives], np.zeros((2, len(objectives)))
            for number in range(-(-recipe.data.held_out_examples // recipe.data.batch)):
                batches = self._data.passes(task, number, self._mine, self.layout.micro_batch, held_out=True)
                totals += self._passes(batches, weights, forward_only=True)[:2]
            each |= {f"{name}/{o.name}": s / n for o, s, n in zip(objectives, *totals.tolist(), strict=True) if n}
            total += weights @ (totals[0] / totals[1].clip(1)) * self._phases[:, task].sum() / self.schedule.steps
        return {"eval_loss": float(total), "eval_losses": each}

    def _passes(self, batches: list[Batch], weights: list[float], forward_only: bool) -> tuple[Any, Any, int]:
        """Every process gets each objective's summed loss and number of labels, and the characters read."""
        names = [objective.name for objective in self._data.tasks[batches[0].task]]
        labels = [sum(len(batch.targets[name].at) for batch in batches if name in batch.targets) for name in names]
        counts = self._summed(torch.tensor([*labels, sum(batch.characters for batch in batches)], device=self.device))
        # Each loss is a mean over the labels of the whole step, so the layout makes no difference.
        scales = torch.tensor(weights, device=self.device) / counts[:-1].clamp(min=1)
        results = self.passes(partial(_forward, scales), batches, forward_only)
        return (
            self._summed(torch.stack(results).double().sum(0)).cpu().numpy(),
            counts[:-1].cpu().numpy(),
            int(counts[-1]),
        )

    def _summed(self, values: Tensor) -> Tensor:
        dist.all_reduce(values, group=parallel_state.get_data_parallel_group())
        return values


def _forward(scales: Tensor, batches: Iterator[Batch], model: Any) -> tuple[Tensor, Any]:
    # Megatron divides the gradients by the count that it is told, unless that is 0.
    return model(next(batches)), lambda sums: (sums @ scales, sums.new_zeros((), dtype=torch.int), sums.detach())
