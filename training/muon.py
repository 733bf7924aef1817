"""Muon (Jordan et al., 2024) for matrices that tensor parallelism has split, which torch's own cannot take.

The step is scaled to AdamW's size (Liu et al., 2025), so that one learning rate serves both.
"""

from collections.abc import Iterable
from typing import Any

import torch
import torch.distributed as dist
from megatron.core import parallel_state
from torch import Tensor

_ITERATIONS = 5
_A, _B, _C = 3.4445, -4.7750, 2.0315


def orthogonalised(matrix: Tensor) -> Tensor:
    """Its singular values are brought near to one, by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=_B, alpha=_C), matrix, beta=_A)
    return matrix


class Muon(torch.optim.Optimizer):
    def __init__(self, groups: Iterable[dict[str, Any]], momentum: float, dtype: torch.dtype) -> None:
        """`dtype` is that of the iteration."""
        super().__init__(groups, {})
        self._momentum, self._dtype = momentum, dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        ranks = parallel_state.get_tensor_model_parallel_world_size()
        for group in self.param_groups:
            for weight in group["params"]:
                if not group["lr"]:  # it is idle in this step, and keeps its momentum
                    continue
                momentum = self.state[weight]["exp_avg"].lerp_(weight.grad, 1 - self._momentum)
                update = weight.grad.lerp(momentum, self._momentum).to(self._dtype)
                if ranks > 1:  # the order of rows or columns makes no difference, so shares are simply joined
                    shares = [torch.empty_like(update) for _ in range(ranks)]
                    dist.all_gather(shares, update, parallel_state.get_tensor_model_parallel_group())
                    update = torch.cat(shares, weight.partition_dim)
                own = orthogonalised(update).chunk(ranks, weight.partition_dim)
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                size = 0.2 * max(update.shape) ** 0.5
                weight.add_(own[parallel_state.get_tensor_model_parallel_rank()], alpha=-group["lr"] * size)
