"""A model of one stacking stage with its optimiser, under any layout. Every kind of model steps through it."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from megatron.core.distributed import DistributedDataParallel, DistributedDataParallelConfig
from megatron.core.pipeline_parallel import get_forward_backward_func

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
        """`stage` is this process's part of the model, in stacking stage `number`, after `done` steps."""
        self.stage, self.schedule, self.number, self.layout = stage, schedule, number, layout
        stage.gate, self.device = schedule.gate(done, number), next(stage.parameters()).device
        # The position tables' gradients are summed across stages after the passes, so nothing may overlap with them.
        sharing = DistributedDataParallelConfig(grad_reduce_in_fp32=True, overlap_grad_reduce=False)
        self._model = DistributedDataParallel(stage.config, sharing, stage)
        self.optimiser = Optimiser(stage, schedule, done)

    def step(self, done: int) -> Outcome:
        raise NotImplementedError

    def held_out(self) -> dict[str, Any]:
        """For a line of the metrics: `eval_loss`, and whatever else it measures."""
        raise NotImplementedError

    def close(self) -> None:
        """After the last step, or a failure."""

    def begin(self, rate: float, idle: tuple[str, ...] = ()) -> None:
        self._rate = rate
        self.optimiser.set_rate(rate, idle)
        self._model.zero_grad_buffer()
        self.optimiser.zero_grad()

    def passes(self, forward: Callable[..., Any], batches: Iterator[Any], count: int, forward_only: bool) -> list[Any]:
        return get_forward_backward_func()(
            forward_step_func=forward,
            data_iterator=batches,
            model=[self._model],
            num_microbatches=count,
            seq_length=self.layout.tensor,  # unused: the stages tell each other their shapes
            micro_batch_size=self.layout.micro_batch,
            forward_only=forward_only,
        )

    def end(self, done: int, loss: float, tokens: int) -> Outcome:
        _, norm, _ = self.optimiser.step()
        self.stage.gate = self.schedule.gate(done + 1, self.number)
        return Outcome(loss, float(norm), self._rate, tokens)
