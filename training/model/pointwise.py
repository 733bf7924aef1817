"""The norm and the feed-forward's gate, in fewer passes over memory than autograd takes."""

from typing import Any

import torch
import torch.nn.functional as F
from megatron.core.transformer import TransformerConfig
from torch import Tensor, nn

from training.model.constants import NORM_EPSILON


class Norm(nn.RMSNorm):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__(config.hidden_size, NORM_EPSILON, dtype=config.params_dtype)
        self.weight.sequence_parallel = config.sequence_parallel  # type: ignore[attr-defined]

    def forward(self, states: Tensor) -> Tensor:
        """torch has a fused kernel for GPUs, and takes care of bf16's rounding."""
        if states.is_cuda or states.dtype != torch.float32:
            return super().forward(states)
        return _Normed.apply(states, self.weight)


class _Normed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, states: Tensor, gain: Tensor) -> Tensor:
        scale = (states.norm(dim=-1, keepdim=True).square_() / len(gain) + NORM_EPSILON).rsqrt_()
        ctx.save_for_backward(states, gain, scale)
        return (states * scale).mul_(gain)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, Tensor]:
        states, gain, scale = ctx.saved_tensors
        products = (d_out * states).contiguous()
        d_gain = scale.flatten() @ products.flatten(0, -2)
        along = (products @ gain)[..., None] * scale.square() / -len(gain)
        return torch.mul(d_out, gain, out=products).addcmul_(states, along).mul_(scale), d_gain


def gated(both: Tensor, gelu: bool) -> Tensor:
    """The activation of the first half, times the second. T5 has GELU, and Llama SiLU."""
    return _Gated.apply(both, gelu)


class _Gated(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, both: Tensor, gelu: bool) -> Tensor:
        gate, value = both.chunk(2, -1)
        opened = F.gelu(gate, approximate="tanh") if gelu else F.silu(gate)
        ctx.gelu = gelu
        ctx.save_for_backward(both, opened)
        return opened * value

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, None]:
        both, opened = ctx.saved_tensors
        d_both = torch.empty_like(both)
        (gate, value), (d_gate, d_value) = both.chunk(2, -1), d_both.chunk(2, -1)
        torch.mul(d_out, opened, out=d_value)
        torch.mul(d_out, value, out=d_gate)
        if ctx.gelu:
            torch.ops.aten.gelu_backward(d_gate, gate, approximate="tanh", grad_input=d_gate)
        else:
            torch.ops.aten.silu_backward(d_gate, gate, grad_input=d_gate)
        return d_both, None
