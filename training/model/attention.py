"""Attention that stays within each packed document, with T5's position bias, and never stores its scores."""

import math
from collections.abc import Iterator
from itertools import product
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
    ) -> Reach:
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
    """A few heads at a time, with the scores worked out again in the backward pass."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, bias: Tensor) -> Tensor:
        mixed = query.new_empty(query.shape)
        for block, weights in _weights(query, key, mask, bias):
            block.of(mixed).copy_(weights @ block.of(value).contiguous())
        ctx.save_for_backward(query, key, value, mask, bias, mixed)
        return mixed

    @staticmethod
    def backward(ctx: Any, d_mixed: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value, mask, bias, mixed = ctx.saved_tensors
        d_query, d_key, d_value = (states.new_empty(states.shape) for states in (query, key, value))
        d_bias, scale = torch.zeros_like(bias, dtype=torch.float32), query.shape[-1] ** -0.5
        for block, weights in _weights(query, key, mask, bias):
            d_out, d_heads = block.of(d_mixed).contiguous(), d_bias[block.heads]
            block.of(d_value).copy_(weights.mT @ d_out)
            expected = (d_out * block.of(mixed)).sum(-1, keepdim=True)
            d_scores = (d_out @ block.of(value).contiguous().mT).sub_(expected).mul_(weights)
            torch.mul(d_scores @ block.of(key).contiguous(), scale, out=block.of(d_query))
            torch.mul(d_scores.mT @ block.of(query).contiguous(), scale, out=block.of(d_key))
            for sequence in d_scores.split(len(d_heads)):
                d_heads += sequence
        return d_query, d_key, d_value, None, d_bias.to(bias.dtype)


class _Block(NamedTuple):
    """All heads of some sequences, or some heads of one."""

    rows: slice
    heads: slice

    def of(self, states: Tensor) -> Tensor:
        """A view, as [sequences x heads, length, width]."""
        return states[:, self.rows, self.heads].flatten(1, 2).transpose(0, 1)


def _weights(query: Tensor, key: Tensor, mask: Tensor, bias: Tensor) -> Iterator[tuple[_Block, Tensor]]:
    rows, heads = (max(1, _SCORES_AT_ONCE // scores.numel()) for scores in (bias, bias[0]))
    for row, head in product(range(0, len(mask), rows), range(0, len(bias), heads)):
        block = _Block(slice(row, row + rows), slice(head, head + heads))
        scores = (mask[block.rows] + bias[block.heads]).flatten(0, 1)
        scores.baddbmm_(block.of(query).contiguous(), block.of(key).contiguous().mT, alpha=query.shape[-1] ** -0.5)
        yield block, scores.softmax(-1)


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
