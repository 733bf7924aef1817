"""The pieces that make a Megatron layer compute what T5 v1.1 or Llama does."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from megatron.core import parallel_state
from megatron.core.fusions.fused_bias_dropout import get_bias_dropout_add
from megatron.core.tensor_parallel import ColumnParallelLinear, RowParallelLinear, set_tensor_model_parallel_attributes
from megatron.core.transformer import ModuleSpec, TransformerConfig, TransformerLayer, TransformerLayerSubmodules
from megatron.core.transformer.attention import (
    CrossAttention,
    CrossAttentionSubmodules,
    SelfAttention,
    SelfAttentionSubmodules,
)
from megatron.core.transformer.enums import AttnMaskType
from megatron.core.transformer.mlp import MLP, MLPSubmodules
from megatron.core.transformer.utils import make_sharded_tensors_for_checkpoint
from torch import Tensor, nn

from training.model.constants import FARTHEST_POSITION, NORM_EPSILON, POSITION_BUCKETS


class Norm(nn.RMSNorm):
    def __init__(self, config: TransformerConfig, **_: Any) -> None:
        super().__init__(config.hidden_size, NORM_EPSILON, dtype=config.params_dtype)


class Attention(nn.Module):
    """The mask is added to the scores, and carries T5's position bias. Without one, the mask type applies."""

    def __init__(self, attn_mask_type: AttnMaskType, **_: Any) -> None:
        super().__init__()
        self.causal = attn_mask_type == AttnMaskType.causal

    def forward(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **_: Any) -> Tensor:
        query, key, value = (states.permute(1, 2, 0, 3) for states in (query, key, value))
        mixed = F.scaled_dot_product_attention(query, key, value, mask, is_causal=self.causal and mask is None)
        return mixed.permute(2, 0, 1, 3).flatten(2)


class PositionBias(nn.Module):
    """T5's learned bias for each head and bucket of distance. A tensor-parallel rank holds its own heads."""

    def __init__(self, config: TransformerConfig, causal: bool) -> None:
        super().__init__()
        heads = config.num_attention_heads // config.tensor_model_parallel_size
        self.causal = causal
        self.weight = nn.Parameter(torch.empty(heads, POSITION_BUCKETS, dtype=config.params_dtype))
        set_tensor_model_parallel_attributes(self.weight, True, 0, 1)
        # Every pipeline stage has a copy, and only the first counts in the gradient's norm and the checkpoint.
        self.weight.shared = not parallel_state.is_pipeline_first_stage()  # type: ignore[attr-defined]

    def forward(self, length: int) -> Tensor:
        positions = torch.arange(length, device=self.weight.device)
        ahead = positions[None, :] - positions[:, None]
        buckets = POSITION_BUCKETS if self.causal else POSITION_BUCKETS // 2
        exact, distance = buckets // 2, ahead.abs()
        far = torch.log(distance.clamp(min=exact) / exact) / math.log(FARTHEST_POSITION / exact) * (buckets - exact)
        bucket = torch.where(distance < exact, distance, (exact + far.long()).clamp(max=buckets - 1))
        if not self.causal:
            bucket += buckets * (ahead > 0)
        # An embedding's gradient, unlike an index's, is summed in a fixed order, which keeps runs repeatable.
        bias = F.embedding(bucket, self.weight.T).permute(2, 0, 1)
        return (bias.masked_fill(ahead > 0, -math.inf) if self.causal else bias).contiguous()[None]

    def sharded_state_dict(self, prefix: str, sharded_offsets: tuple, metadata: Any) -> dict[str, Any]:
        return make_sharded_tensors_for_checkpoint(self.state_dict(keep_vars=True), prefix, {"weight": 0})


def layer(config: TransformerConfig, *, causal: bool, cross: bool) -> TransformerLayer:
    """A Pre-LN layer with a gated feed-forward."""
    mask = {"attn_mask_type": AttnMaskType.causal if causal else AttnMaskType.no_mask}
    shared = {"core_attention": Attention, "linear_proj": RowParallelLinear}
    parts = TransformerLayerSubmodules(
        input_layernorm=Norm,
        self_attention=ModuleSpec(SelfAttention, mask, SelfAttentionSubmodules(ColumnParallelLinear, **shared)),
        self_attn_bda=get_bias_dropout_add,
        pre_mlp_layernorm=Norm,
        mlp=ModuleSpec(MLP, submodules=MLPSubmodules(linear_fc1=ColumnParallelLinear, linear_fc2=RowParallelLinear)),
        mlp_bda=get_bias_dropout_add,
    )
    if cross:
        projections = CrossAttentionSubmodules(ColumnParallelLinear, ColumnParallelLinear, **shared)
        parts.pre_cross_attn_layernorm, parts.cross_attn_bda = Norm, get_bias_dropout_add
        parts.cross_attention = ModuleSpec(CrossAttention, {"attn_mask_type": AttnMaskType.no_mask}, projections)
    return TransformerLayer(config, parts)
