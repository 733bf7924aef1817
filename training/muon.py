"""Muon (Jordan et al., 2024) for matrices that tensor parallelism has split, which torch's own cannot take.

The step is scaled to AdamW's size (Liu et al., 2025), so that one learning rate serves both.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
import torch.distributed as dist
from megatron.core import parallel_state
from torch import Tensor

_ITERATIONS = 5
_A, _B, _C = 3.4445, -4.7750, 2.0315
# Weights in one stack. A GPU would spend longer on starting a matrix's kernels than on running them.
_AT_ONCE = {"cpu": 1 << 19, "cuda": 1 << 24}


def orthogonalised(matrices: Tensor) -> Tensor:
    """Of a stack. The singular values are brought near to one, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    matrices = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=1e-12)
    for _ in range(_ITERATIONS):
        gram = matrices @ matrices.mT
        matrices = torch.baddbmm(matrices, torch.baddbmm(gram, gram, gram, beta=_B, alpha=_C), matrices, beta=_A)
    return matrices


class Muon(torch.optim.Optimizer):
    def __init__(self, groups: Iterable[dict[str, Any]], momentum: float, dtype: torch.dtype) -> None:
        """`dtype` is that of the iteration."""
        super().__init__(groups, {})
        self._momentum, self._dtype = momentum, dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        alike = defaultdict(list)
        for group in self.param_groups:
            for weight in group["params"]:
                if group["lr"]:  # or it is idle in this step, and keeps its momentum
                    alike[weight.shape, weight.partition_dim, group["lr"], group["weight_decay"]].append(weight)
        for (shape, split, rate, decay), weights in alike.items():
            count = max(1, _AT_ONCE[weights[0].device.type] // shape.numel())
            for start in range(0, len(weights), count):
                self._update(weights[start : start + count], 1 + split, rate, decay)

    def _update(self, weights: list[Any], split: int, rate: float, decay: float) -> None:
        """`split` is the dimension of their stack that tensor parallelism divides."""
        ranks = parallel_state.get_tensor_model_parallel_world_size()
        gradients, momenta = [w.grad for w in weights], [self.state[w]["exp_avg"] for w in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - self._momentum)
        updates = torch.stack(torch._foreach_lerp(gradients, momenta, self._momentum)).to(self._dtype)
        if ranks > 1:  # the order of rows or columns makes no difference, so shares are simply joined
            shares = [torch.empty_like(updates) for _ in range(ranks)]
            dist.all_gather(shares, updates, parallel_state.get_tensor_model_parallel_group())
            updates = torch.cat(shares, split)
        own = orthogonalised(updates).chunk(ranks, split)[parallel_state.get_tensor_model_parallel_rank()]
        size = 0.2 * max(updates.shape[1:]) ** 0.5
        torch._foreach_mul_(weights, 1 - rate * decay)
        torch._foreach_add_(weights, own.contiguous().float().unbind(), alpha=-rate * size)
