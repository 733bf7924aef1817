"""A layer of T5 v1.1 or Llama, from Megatron's parts. What is cheap to work out again is not stored."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from megatron.core.activation_policy.recompute import checkpointing
from megatron.core.extensions import transformer_engine
from megatron.core.process_groups_config import ProcessGroupCollection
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
from torch import Tensor

from pipeline.settings.sections import Recompute
from training.model.attention import Attention, Reach
from training.model.pointwise import Norm, gated

Projection = Callable[[Tensor], tuple[Tensor, None]]  # Megatron's modules also return a bias


def linears(config: TransformerConfig) -> tuple[type, type]:
    """The classes of the matrices that tensor parallelism splits by their outputs, and by their inputs."""
    if config.transformer_impl == "transformer_engine":
        return transformer_engine.TEColumnParallelLinear, transformer_engine.TERowParallelLinear
    return ColumnParallelLinear, RowParallelLinear


class Layer(MegatronModule):
    def __init__(self, config: TransformerConfig, cross: bool, alpha: float | None, recompute: Recompute) -> None:
        """`alpha` is DeepNorm's weight of the residual. Without one the layer is Pre-LN."""
        super().__init__(config)
        self.alpha, self.cross, self.recompute = alpha, cross, recompute
        column, row = linears(config)
        groups = ProcessGroupCollection.use_mpu_process_groups(["tp", "cp"])
        placed = {"layer_number": 1, "attn_mask_type": AttnMaskType.arbitrary, "pg_collection": groups}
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
        states = self._attend(states, self.self_norm, lambda x: self.self_attention(x, reach, rotary_pos_emb=rotary))
        if self.cross:
            states = self._attend(states, self.cross_norm, lambda x: self.cross_attention(x, across, encoded))
        return self._add(states, self.mlp_norm, self._feed_forward(states))

    def _attend(self, states: Tensor, norm: Norm, attention: Projection) -> Tensor:
        return self._add(states, norm, self._normed(states, norm, attention))

    def _feed_forward(self, states: Tensor) -> Tensor:
        widen, narrow = self.mlp.linear_fc1, self.mlp.linear_fc2
        if self.recompute == "norms":
            return self._chain(self._gated, narrow, self._normed(states, self.mlp_norm, widen))
        return self._chain(lambda x: self._gated(widen(x if self.alpha else self.mlp_norm(x))[0]), narrow, states)

    def _gated(self, both: Tensor) -> Tensor:
        return gated(both, gelu=self.config.activation_func is F.gelu)

    def _normed(self, states: Tensor, norm: Norm, projection: Projection) -> Tensor:
        return projection(states)[0] if self.alpha else self._chain(norm, projection, states)

    def _add(self, states: Tensor, norm: Norm, change: Tensor) -> Tensor:
        return norm(torch.add(change, states, alpha=self.alpha)) if self.alpha else states + change

    def _chain(self, first: Callable[[Tensor], Tensor], projection: Projection, states: Tensor) -> Tensor:
        return chained(first, projection, states, self.recompute)


def chained(first: Callable[[Tensor], Tensor], projection: Projection, states: Tensor, recompute: Recompute) -> Tensor:
    """`projection(first(states))`, with nothing of `first` stored: the backward pass runs it again."""
    if recompute == "layers" or not torch.is_grad_enabled():
        return projection(first(states))[0]
    inner = CheckpointWithoutOutput(fp8=None)
    result, _ = projection(inner.checkpoint(first, states))
    inner.discard_output_and_register_recompute(result)
    return result


def _refill(discarded: Tensor, recomputed: Tensor) -> None:
    source = recomputed.untyped_storage()
    discarded.untyped_storage().resize_(source.nbytes()).copy_(source)


# To spare that copy Megatron compiles C++ in the first backward pass, which would need ninja and a compiler.
checkpointing._get_share_storage = lambda: _refill
