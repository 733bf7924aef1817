"""Attention that stays within each packed document, with T5's position bias, and never stores its scores."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from megatron.core import parallel_state
from megatron.core.transformer import TransformerConfig
from megatron.core.transformer.utils import make_sharded_tensors_for_checkpoint
from torch import Tensor, nn

from training.model.constants import FARTHEST_POSITION, POSITION_BUCKETS

_SCORES_AT_ONCE = 1 << 18  # about what a core's cache holds


class Reach(NamedTuple):
    """What is added to the scores of a stack's layers."""

    mask: Tensor  # [batch, 1 or heads, queries, keys]
    bias: Tensor | None  # [heads, queries, keys]

    @classmethod
    def of(
        cls, queries: Tensor, keys: Tensor, dtype: torch.dtype, causal: bool = False, bias: Tensor | None = None
    ) -> "Reach":
        """`queries` and `keys` give each token's document."""
        allowed = queries.T[:, None, :, None] == keys.T[:, None, None, :]
        allowed = allowed.tril() if causal else allowed
        mask = torch.zeros(allowed.shape, dtype=dtype, device=keys.device).masked_fill_(~allowed, -math.inf)
        # torch's fused kernel for GPUs gives the gradient of a mask. The one for CPUs does not.
        return cls(mask + bias, None) if bias is not None and mask.is_cuda else cls(mask, bias)


class Attention(nn.Module):
    """Megatron's `core_attention`, with a `Reach` for its mask. States are [sequence, batch, heads, width]."""

    def __init__(self, **_: Any) -> None:
        super().__init__()

    def forward(self, query: Tensor, key: Tensor, value: Tensor, reach: Reach, **_: Any) -> Tensor:
        if reach.bias is not None:
            return _Biased.apply(query, key, value, *reach).flatten(2)
        query, key, value = (states.permute(1, 2, 0, 3) for states in (query, key, value))
        return F.scaled_dot_product_attention(query, key, value, reach.mask).permute(2, 0, 1, 3).flatten(2)


class _Biased(torch.autograd.Function):
    """A few sequences at a time, with the scores worked out again in the backward pass."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, bias: Tensor) -> Tensor:
        mixed = query.new_empty(query.shape)
        for rows, weights in _weights(query, key, mask, bias):
            _heads(mixed, rows).copy_(weights @ _heads(value, rows))
        ctx.save_for_backward(query, key, value, mask, bias, mixed)
        return mixed

    @staticmethod
    def backward(ctx: Any, d_mixed: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value, mask, bias, mixed = ctx.saved_tensors
        d_query, d_key, d_value = (states.new_empty(states.shape) for states in (query, key, value))
        d_bias, scale = torch.zeros_like(bias, dtype=torch.float32), query.shape[-1] ** -0.5
        expected = (d_mixed * mixed).sum(-1, keepdim=True)
        for rows, weights in _weights(query, key, mask, bias):
            d_out = _heads(d_mixed, rows)
            _heads(d_value, rows).copy_(weights.mT @ d_out)
            d_scores = (d_out @ _heads(value, rows).mT).sub_(_heads(expected, rows)).mul_(weights)
            torch.mul(d_scores @ _heads(key, rows), scale, out=_heads(d_query, rows))
            torch.mul(d_scores.mT @ _heads(query, rows), scale, out=_heads(d_key, rows))
            for sequence in d_scores.split(len(bias)):
                d_bias += sequence
        return d_query, d_key, d_value, None, d_bias.to(bias.dtype)


def _heads(states: Tensor, rows: slice) -> Tensor:
    """A view of some sequences, as [sequences x heads, length, width]."""
    return states[:, rows].flatten(1, 2).transpose(0, 1)


def _weights(query: Tensor, key: Tensor, mask: Tensor, bias: Tensor) -> Iterator[tuple[slice, Tensor]]:
    at_once = max(1, _SCORES_AT_ONCE // bias.numel())
    for start in range(0, len(mask), at_once):
        rows = slice(start, start + at_once)
        scores = (mask[rows] + bias).flatten(0, 1)
        yield (
            rows,
            scores.baddbmm_(_heads(query, rows), _heads(key, rows).mT, alpha=query.shape[-1] ** -0.5).softmax(-1),
        )


class PositionBias(nn.Module):
    """T5's learned bias for each head and bucket of distance. A tensor-parallel rank holds its own heads."""

    def __init__(self, config: TransformerConfig, causal: bool) -> None:
        super().__init__()
        heads = config.num_attention_heads // config.tensor_model_parallel_size
        self.causal = causal
        self.weight = nn.Parameter(torch.empty(heads, POSITION_BUCKETS, dtype=config.params_dtype))
        # Every pipeline stage has a copy, and only the first counts in the gradient's norm and the checkpoint.
        self.weight.shared = not parallel_state.is_pipeline_first_stage()  # type: ignore[attr-defined]

    def forward(self, length: int) -> Tensor:
        ahead = torch.arange(1 - length, length, device=self.weight.device)
        # An embedding's gradient, unlike an index's, is summed in a fixed order, which keeps runs repeatable.
        diagonals = F.embedding(bucket_of(ahead, self.causal), self.weight.T).T.contiguous()
        return diagonals.unfold(1, length, 1).flip(1).contiguous()

    def sharded_state_dict(self, prefix: str, sharded_offsets: tuple, metadata: Any) -> dict[str, Any]:
        return make_sharded_tensors_for_checkpoint(self.state_dict(keep_vars=True), prefix, {"weight": 0})


def bucket_of(ahead: Tensor, causal: bool) -> Tensor:
    """`ahead` is the key's position less the query's."""
    buckets = POSITION_BUCKETS if causal else POSITION_BUCKETS // 2
    exact, distance = buckets // 2, ahead.abs()
    far = torch.log(distance.clamp(min=exact) / exact) / math.log(FARTHEST_POSITION / exact) * (buckets - exact)
    bucket = torch.where(distance < exact, distance, (exact + far.long()).clamp(max=buckets - 1))
    return bucket if causal else bucket + buckets * (ahead > 0)
