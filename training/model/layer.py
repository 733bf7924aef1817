"""A layer of T5 v1.1 or Llama, from Megatron's parts. What is cheap to work out again is not stored."""

from collections.abc import Callable
from typing import Any

import torch
from megatron.core.extensions import transformer_engine
from megatron.core.tensor_parallel import CheckpointWithoutOutput, ColumnParallelLinear, RowParallelLinear
from megatron.core.transformer import MegatronModule, TransformerConfig
from megatron.core.transformer.attention import (
    CrossAttention,
    CrossAttentionSubmodules,
    SelfAttention,
    SelfAttentionSubmodules,
)
from megatron.core.transformer.enums import AttnMaskType
from megatron.core.transformer.mlp import MLP, MLPSubmodules
from torch import Tensor, nn

from training.model.attention import Attention, Reach
from training.model.constants import NORM_EPSILON


def linears(config: TransformerConfig) -> tuple[type, type]:
    """The classes of the matrices that tensor parallelism splits by their outputs, and by their inputs."""
    if config.transformer_impl == "transformer_engine":
        return transformer_engine.TEColumnParallelLinear, transformer_engine.TERowParallelLinear
    return ColumnParallelLinear, RowParallelLinear


class Norm(nn.RMSNorm):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__(config.hidden_size, NORM_EPSILON, dtype=config.params_dtype)
        self.weight.sequence_parallel = config.sequence_parallel  # type: ignore[attr-defined]


def _forgetting(cheap: Callable[[Tensor], Tensor], costly: Callable[[Tensor], Tensor], states: Tensor) -> Tensor:
    """`costly(cheap(states))`, with the inner result freed until the backward pass needs it."""
    if not torch.is_grad_enabled():
        return costly(cheap(states))
    inner = CheckpointWithoutOutput(fp8=None)  # it takes even False for yes
    result = costly(inner.checkpoint(cheap, states))
    inner.discard_output_and_register_recompute(result)
    return result


class Layer(MegatronModule):
    def __init__(self, config: TransformerConfig, cross: bool, alpha: float | None, forgets: bool) -> None:
        """`alpha` is DeepNorm's weight of the residual. Without one the layer is Pre-LN."""
        super().__init__(config)
        self.alpha, self.cross = alpha, cross
        self._chain = _forgetting if forgets else lambda cheap, costly, states: costly(cheap(states))
        column, row = linears(config)
        placed = {"layer_number": 1, "attn_mask_type": AttnMaskType.arbitrary}
        self.self_norm, self.mlp_norm = Norm(config), Norm(config)
        self.self_attention = SelfAttention(config, SelfAttentionSubmodules(column, Attention, row), **placed)
        if cross:
            self.cross_norm = Norm(config)
            self.cross_attention = CrossAttention(
                config, CrossAttentionSubmodules(column, column, Attention, row), **placed
            )
        parts = MLPSubmodules(linear_fc1=column, linear_fc2=row)
        self.mlp = MLP(config, parts, ffn_hidden_size=config.ffn_hidden_size)

    def forward(
        self, states: Tensor, reach: Reach, rotary: Any = None, encoded: Any = None, across: Any = None
    ) -> Tensor:
        states = self._add(states, self.self_norm, lambda x: self.self_attention(x, reach, rotary_pos_emb=rotary)[0])
        if self.cross:
            states = self._add(states, self.cross_norm, lambda x: self.cross_attention(x, across, encoded)[0])
        return self._add(states, self.mlp_norm, self._feed_forward)

    def _add(self, states: Tensor, norm: Norm, sublayer: Callable[[Tensor], Tensor]) -> Tensor:
        if self.alpha:
            return norm(torch.add(sublayer(states), states, alpha=self.alpha))
        return states + self._chain(norm, sublayer, states)

    def _feed_forward(self, states: Tensor) -> Tensor:
        return self._chain(self._gated, lambda x: self.mlp.linear_fc2(x)[0], self.mlp.linear_fc1(states)[0])

    def _gated(self, both: Tensor) -> Tensor:
        gate, value = both.chunk(2, -1)
        return self.config.activation_func(gate) * value
