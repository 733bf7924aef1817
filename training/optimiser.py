"""The recipe's optimiser, distributed: each data-parallel rank keeps the state of some tensors, and updates those."""

from typing import Any

import torch
import torch.distributed as dist
from megatron.core import parallel_state
from megatron.core.optimizer import FP32Optimizer, OptimizerConfig
from megatron.core.optimizer.layer_wise_optimizer import LayerWiseDistributedOptimizer
from megatron.core.process_groups_config import ProcessGroupCollection
from torch import Tensor

from training.muon import Muon
from training.recipe import Schedule

WEIGHT = ""  # among the names of a parameter's tensors
_LEAST_SCALE = 1e-3
# Position tables have to reach values of several units, which steps sized for matrices would take thousands to do.
_POSITION_FACTOR = 10


class Optimiser(LayerWiseDistributedOptimizer):
    """Megatron's other distributed optimiser splits tensors anywhere, and Muon needs whole matrices."""

    def __init__(self, stage: Any, schedule: Schedule, steps_done: int) -> None:
        self._scaled, self._named = schedule.optimiser == "scaled_adamw", dict(stage.named_parameters())
        for_muon: list[dict[str, Any]] = []
        for_adam: list[dict[str, Any]] = []
        for name, weight in self._named.items():
            matrix, table = weight.ndim == 2, name.endswith("_bias.weight")
            group = {"params": [weight], "name": name, "weight_decay": schedule.weight_decay * (matrix and not table)}
            group["factor"] = _POSITION_FACTOR if table else schedule.embedding_factor if "embedding" in name else 1
            (for_muon if schedule.optimiser == "muon" and matrix and "_layers." in name else for_adam).append(group)
        inner: list[torch.optim.Optimizer] = [torch.optim.AdamW(for_adam, betas=(0.9, 0.95), fused=True)]
        if for_muon:
            inner.append(Muon(for_muon, schedule.momentum, stage.config.params_dtype))
        config = OptimizerConfig(clip_grad=1.0, bf16=stage.config.bf16, params_dtype=stage.config.params_dtype)
        groups = ProcessGroupCollection.use_mpu_process_groups(["tp", "dp_cp", "expt_dp"])
        # In bf16 Megatron wraps them itself.
        super().__init__([one if config.bf16 else FP32Optimizer(one, config, None) for one in inner], config, groups)

        # For each parameter that this rank updates: its weight in fp32, and its moments.
        self.tensors: dict[str, dict[str, Tensor]] = {}
        for one in inner:
            for group in one.param_groups:
                for weight in group["params"]:
                    names = ("exp_avg",) if isinstance(one, Muon) else ("exp_avg", "exp_avg_sq")
                    moments = {name: torch.zeros_like(weight) for name in names}
                    one.state[weight] = moments | {"step": torch.tensor(float(steps_done), device=weight.device)}
                    self.tensors[group["name"]] = moments | {WEIGHT: weight.detach()}

    def set_rate(self, rate: float, idle: tuple[str, ...] = ()) -> None:
        """Parameters whose names start as one of `idle` stay as they are, whatever their momentum."""
        for group in self.param_groups:
            own = 0 if group["name"].startswith(idle) else rate
            for weight in group["params"]:
                group["lr"] = own * (max(_LEAST_SCALE, _root_mean_square(weight)) if self._scaled else group["factor"])

    def allgather_params(self) -> None:
        self.broadcast_params()  # gathering takes a second copy of the model, and shares of unequal size fail on gloo

    @torch.no_grad()
    def publish(self) -> None:
        """Bring every rank's model up to `tensors`, after those were loaded."""
        for name, tensors in self.tensors.items():
            self._named[name].copy_(tensors[WEIGHT])
        self.broadcast_params()


def _root_mean_square(weight: Tensor) -> float:
    """Of the whole tensor. nanoT5 multiplies AdamW's step by it."""
    square = weight.detach().square().mean()
    dist.all_reduce(square, group=parallel_state.get_tensor_model_parallel_group())
    return float(square / parallel_state.get_tensor_model_parallel_world_size()) ** 0.5
