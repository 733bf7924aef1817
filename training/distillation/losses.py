"""What a student can learn from a teacher: its labels, its states, and its attention between two texts."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from training.export.shipped.modeling_slim_bert import FAR

_STATES = 7  # that are compared


def soft_loss(logits: Tensor, teachers: Tensor, temperature: float) -> Tensor:
    """`teachers` is [choices, teachers, options], and they count alike."""
    own = (logits.float() / temperature).log_softmax(-1)[:, None].expand_as(teachers)
    each = F.kl_div(own, (teachers.float() / temperature).log_softmax(-1), reduction="none", log_target=True)
    return temperature**2 * each.sum(-1).mean()


def compared(states: list[Tensor]) -> Tensor:
    """Evenly spaced from the embeddings to the last layer, as [examples, states, tokens, width]."""
    return torch.stack([states[i] for i in np.unique(np.linspace(0, len(states) - 1, _STATES).round().astype(int))], 1)


def state_loss(own: Tensor, teachers: Tensor, real: Tensor) -> Tensor:
    errors = (own.float() - teachers.float()).square().mean((1, 3))
    return (errors * real).sum() / real.sum()


def cross_maps(model: Any, states: list[Tensor], real: Tensor, types: Tensor, layers: int, heads: int) -> Tensor:
    """Each token's attention over the other text alone, as [examples, layers, heads, tokens, tokens].

    `layers` are taken evenly, ending with the last. If the model has another number than `heads`, they are averaged.
    """
    across = (real[:, :, None] * real[:, None, :] * (types[:, :, None] != types[:, None, :]))[:, None]
    depth, maps = len(model.config.widths), []
    for number in (-(-depth * k // layers) - 1 for k in range(1, layers + 1)):
        layer, own = model.bert.encoder["layer"][number], model.config.widths[number][0]
        query, key = (layer.heads_of(name, states[number], own) for name in ("query", "key"))
        weights = (query @ key.mT * layer.head_width**-0.5 + (1 - across) * FAR).softmax(-1) * across
        maps.append(weights if own == heads else weights.mean(1, keepdim=True))
    return torch.stack(maps, 1)


def virtual_loss(own: Tensor, teachers: Tensor, real: Tensor, types: Tensor) -> Tensor:
    """For each direction, the norm of the maps' difference over the number of tokens that attend."""
    sides = torch.stack([real * (1 - types), real * types])
    norms = torch.linalg.vector_norm((own.float() - teachers.float()) * sides[:, :, None, None, :, None], dim=(-2, -1))
    return (norms / sides.sum(-1).clamp(min=1)[..., None, None]).mean()
