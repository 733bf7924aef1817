"""A model of one stacking stage with its optimiser, under any layout. Every kind of model steps through it."""

import signal
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from megatron.core.distributed import DistributedDataParallel, DistributedDataParallelConfig
from megatron.core.pipeline_parallel import get_forward_backward_func
from torch.utils._pytree import tree_map_only
from torch.utils.data import DataLoader

from training.layout import Layout
from training.optimiser import Optimiser
from training.recipe import Schedule


class Outcome(NamedTuple):
    loss: float
    gradient_norm: float
    learning_rate: float
    tokens: int


class Stepper:
    def __init__(self, stage: Any, schedule: Schedule, number: int, done: int, layout: Layout) -> None:
        """`stage` is this process's part of the model, in stacking stage `number`, after `done` steps.

        Steps are taken in order, because their batches are built ahead.
        """
        self.stage, self.schedule, self.number, self.layout = stage, schedule, number, layout
        stage.gate, self.device = schedule.gate(done, number), next(stage.parameters()).device
        # The position tables' gradients are summed across stages after the passes, so nothing may overlap with them.
        sharing = DistributedDataParallelConfig(grad_reduce_in_fp32=True, overlap_grad_reduce=False)
        self._model = DistributedDataParallel(stage.config, sharing, stage)
        self.optimiser = Optimiser(stage, schedule, done)
        steps: Any = range(done, schedule.bounds()[number])
        builders: Any = {"num_workers": layout.builders, "worker_init_fn": _outlast_sigterm, "pin_memory": layout.gpu}
        builders |= {"multiprocessing_context": "fork"} if layout.builders else {}  # or the model would be pickled
        self.ahead = iter(DataLoader(steps, None, collate_fn=self.build, **builders))

    def build(self, step: Any) -> list[Any]:
        """This process's batches of a step, on the CPU."""
        raise NotImplementedError

    def step(self, done: int) -> Outcome:
        raise NotImplementedError

    def held_out(self) -> dict[str, Any]:
        """For a line of the metrics: `eval_loss`, and whatever else it measures."""
        raise NotImplementedError

    def close(self) -> None:
        """After the last step, or a failure."""
        del self.ahead  # which stops its processes

    def begin(self, rate: float, idle: tuple[str, ...] = ()) -> None:
        self._rate = rate
        self.optimiser.set_rate(rate, idle)
        self._model.zero_grad_buffer()
        self.optimiser.zero_grad()

    def passes(self, forward: Callable[..., Any], batches: list[Any], forward_only: bool) -> list[Any]:
        return get_forward_backward_func()(
            forward_step_func=forward,
            data_iterator=(moved(batch, self.device) for batch in batches),
            model=[self._model],
            num_microbatches=len(batches),
            seq_length=self.layout.tensor,  # unused: the stages tell each other their shapes
            micro_batch_size=self.layout.micro_batch,
            forward_only=forward_only,
        )

    def end(self, done: int, loss: float, tokens: int) -> Outcome:
        _, norm, _ = self.optimiser.step()
        self.stage.gate = self.schedule.gate(done + 1, self.number)
        return Outcome(loss, float(norm), self._rate, tokens)


def moved(batch: Any, device: torch.device | int) -> Any:
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(device, non_blocking=True), batch)


def _outlast_sigterm(builder: int) -> None:
    """A scheduler sends it to every process, and the trainer still has a step to finish and save."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
