"""What Megatron's modules and schedules are told of a model and its layout."""

from typing import Any

import torch
import torch.distributed as dist
from megatron.core import parallel_state
from megatron.core.distributed import finalize_model_grads
from megatron.core.extensions.transformer_engine import HAVE_TE
from megatron.core.transformer import TransformerConfig
from torch import nn

from training.layout import Layout
from training.model.attention import PositionBias
from training.recipe import Widths


def configure(widths: Widths, layout: Layout, **own: Any) -> TransformerConfig:
    dtype = torch.bfloat16 if layout.bf16 else torch.float32
    return TransformerConfig(
        num_layers=layout.pipeline,  # Megatron only checks that it divides: the models place their layers themselves
        hidden_size=widths.hidden,
        num_attention_heads=widths.heads,
        ffn_hidden_size=widths.feed_forward,
        transformer_impl="transformer_engine" if layout.transformer_engine and HAVE_TE else "local",
        tensor_model_parallel_size=layout.tensor,
        pipeline_model_parallel_size=layout.pipeline,
        variable_seq_lengths=True,
        moe_token_dispatcher_type="alltoall",  # unused, but the default forbids variable lengths
        bf16=layout.bf16,
        params_dtype=dtype,
        pipeline_dtype=dtype,
        use_cpu_initialization=not layout.gpu,
        perform_initialization=False,
        calculate_per_token_loss=True,
        finalize_model_grads_func=_finalize_gradients,
        **own,
    )


def _finalize_gradients(chunks: list[nn.Module], *args: Any, **kwargs: Any) -> None:
    finalize_model_grads(chunks, *args, **kwargs)
    for module in chunks[0].modules():
        if isinstance(module, PositionBias):
            gradient = module.weight.main_grad  # type: ignore[attr-defined]
            dist.all_reduce(gradient, group=parallel_state.get_pipeline_model_parallel_group())
