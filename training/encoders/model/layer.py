"""BERT's layer, with the norm after each residual, and a stack of them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from megatron.core.transformer import TransformerConfig
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from pipeline.settings.sections import Recompute
from training.encoders.recipe import Towers
from training.model.attention import Attention, PositionBias, Reach
from training.model.layer import chained, linears

Run = Callable[[Tensor, Reach, Tensor | None], Tensor]


def norm(config: TransformerConfig, width: int = 0) -> nn.Module:
    return nn.LayerNorm(width or config.hidden_size, config.layernorm_epsilon, dtype=config.params_dtype)


class Layer(nn.Module):
    def __init__(self, config: TransformerConfig, recompute: Recompute) -> None:
        super().__init__()
        self._activation, self._head_width, self._recompute = config.activation_func, config.kv_channels, recompute
        hidden, wide = config.hidden_size, config.ffn_hidden_size
        alike = {
            "config": config,
            "init_method": config.init_method,
            "bias": True,
            "skip_bias_add": False,
            "is_expert": False,
        }
        column, row = linears(config)
        self.linear_qkv = column(hidden, 3 * hidden, gather_output=False, **alike)
        self.linear_proj = row(hidden, hidden, input_is_parallel=True, **alike)
        self.linear_fc1 = column(hidden, wide, gather_output=False, **alike)
        self.linear_fc2 = row(wide, hidden, input_is_parallel=True, **alike)
        self.attention, self.attention_norm, self.mlp_norm = Attention(), norm(config), norm(config)

    def forward(self, states: Tensor, reach: Reach, memory: Tensor | None) -> Tensor:
        """`memory` are states that come before, and are only attended to."""
        both = states if memory is None else torch.cat([memory, states])
        query, key, value = self.linear_qkv(both)[0].unflatten(-1, (-1, 3, self._head_width)).unbind(-2)
        mixed = self.attention(query[len(both) - len(states) :], key, value, reach)
        states = self.attention_norm(states + self.linear_proj(mixed)[0])
        if self._recompute == "norms":
            change = chained(self._activation, self.linear_fc2, self.linear_fc1(states)[0], self._recompute)
        else:
            change = chained(
                lambda x: self._activation(self.linear_fc1(x)[0]), self.linear_fc2, states, self._recompute
            )
        return self.mlp_norm(states + change)

    def run(self, states: Tensor, reach: Reach, memory: Tensor | None, gate: float = 1) -> Tensor:
        run: Any = partial(checkpoint, self, use_reentrant=False) if self._recompute == "layers" else self
        return run(states, reach, memory) if gate == 1 else torch.lerp(states, run(states, reach, memory), gate)


def both_ways(layers: list[Run], bias: PositionBias | None, states: Tensor, examples: Tensor) -> Tensor:
    reach = Reach.of(examples, examples, states.dtype, bias=bias(len(states)) if bias else None)
    for layer in layers:
        states = layer(states, reach, None)
    return states


def left_to_right(layers: list[Run], bias: Any, states: Tensor, length: int, towers: Towers) -> Tensor:
    """A segment at a time. No gradient flows back through the memory. A row has one example, with padding after it."""
    memories: list[Tensor | None] = [None] * len(layers)
    done = []
    for segment in states.split(length):
        past = 0 if memories[0] is None else len(memories[0])
        alike = segment.new_zeros(past + len(segment), segment.size(1))
        mask, biases = Reach.of(alike, alike, states.dtype, causal=True, bias=bias(len(alike)))
        reach = Reach(mask[..., past:, :], None if biases is None else biases[:, past:])
        for number, layer in enumerate(layers):
            below, segment = segment, layer(segment, reach, memories[number])
            if towers.memory:
                memories[number] = (segment if towers.recurrence == "same" else below)[-towers.memory :].detach()
        done.append(segment)
    return torch.cat(done)


ACTIVATIONS = {"gelu": F.gelu, "relu": F.relu}
