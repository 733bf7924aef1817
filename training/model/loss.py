"""Cross-entropy under the tied head, for a few positions at a time, so that all the logits never exist at once."""

import math
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from megatron.core import parallel_state
from torch import Tensor

from training.sizing import positions_at_once


def summed_loss(
    states: Tensor, weight: Tensor, labels: Tensor, vocabulary_size: int, bias: Tensor | None = None
) -> Tensor:
    """`weight` is this tensor-parallel rank's rows, and the gradient of `states` is its part of the sum."""
    return _Chunked.apply(states, weight, bias, labels, vocabulary_size, torch.is_grad_enabled())


class _Chunked(torch.autograd.Function):
    """The gradients are taken while each chunk's logits are at hand. The backward pass only scales them."""

    @staticmethod
    def forward(
        ctx: Any, states: Tensor, weight: Tensor, bias: Any, labels: Tensor, vocabulary_size: int, learns: bool
    ) -> Tensor:
        first = parallel_state.get_tensor_model_parallel_rank() * len(weight)
        columns = (labels - first).clamp(0, len(weight) - 1)[:, None]
        mine = columns + first == labels[:, None]
        loss = states.new_zeros((), dtype=torch.float32)
        if learns:
            ctx.gradients = d_states, d_weight = torch.empty_like(states), torch.zeros_like(weight, dtype=torch.float32)
            ctx.d_bias = None if bias is None else torch.zeros_like(bias, dtype=torch.float32)
        at_once = positions_at_once(states.is_cuda)
        for rows in (slice(start, start + at_once) for start in range(0, len(states), at_once)):
            logits = F.linear(states[rows], weight, bias).float()
            logits[:, max(0, vocabulary_size - first) :] = -math.inf
            logits -= _over_ranks(logits.amax(1, keepdim=True), dist.ReduceOp.MAX)
            right = logits.gather(1, columns[rows]).where(mine[rows], 0)
            sums = torch.stack([right, logits.exp_().sum(1, keepdim=True)])
            right, total = _over_ranks(sums, dist.ReduceOp.SUM)
            loss += (total.log() - right).sum()
            if not learns:
                continue
            d_logits = logits.div_(total).scatter_add_(1, columns[rows], -mine[rows].float()).to(weight.dtype)
            d_states[rows] = d_logits @ weight
            if bias is not None:
                ctx.d_bias += d_logits.sum(0)
            if weight.dtype == d_weight.dtype:
                d_weight.addmm_(d_logits.T, states[rows])
            else:
                d_weight += d_logits.T @ states[rows]
        return loss

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        d_states, d_weight = vars(ctx).pop("gradients")
        d_bias = None if ctx.d_bias is None else ctx.d_bias.mul_(scale).to(d_states.dtype)
        return d_states.mul_(scale), d_weight.mul_(scale).to(d_states.dtype), d_bias, None, None, None


def _over_ranks(values: Tensor, how: Any) -> Tensor:
    if parallel_state.get_tensor_model_parallel_world_size() > 1:
        dist.all_reduce(values, how, parallel_state.get_tensor_model_parallel_group())
    return values
