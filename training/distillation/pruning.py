"""Ranks heads and neurons by what the loss owes to them, so that every smaller model is the first part of a larger."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pipeline.errors import UsageError
from training.distillation.slim import Slim, Widths, configured, filled, reordered, size_with

_STEPS = 4096  # in which the share of heads and neurons can be chosen


def importance(model: Slim, batches: Iterable[dict[str, Tensor]]) -> list[tuple[Tensor, Tensor]]:
    """For each layer's heads and neurons: the size of the loss's gradient at a gate on each, summed over the batches.

    A gate scales the columns that read from its unit, so its gradient is the sum of their weights times gradients.
    """
    layers = model.eval().bert.encoder["layer"]
    weights = [closing["dense"].weight for layer in layers for closing in (layer.attention["output"], layer.output)]
    sizes = [size for layer in layers for size in (layer.head_width, 1)]
    totals = [weight.new_zeros(weight.shape[1] // size) for weight, size in zip(weights, sizes, strict=True)]
    for batch in batches:
        loss = model(**{name: tensor.to(model.device) for name, tensor in batch.items()}).loss
        gradients = torch.autograd.grad(loss, weights, allow_unused=True, materialize_grads=True)
        for total, weight, gradient, size in zip(totals, weights, gradients, sizes, strict=True):
            total += (weight.detach() * gradient).sum(0).view(len(total), size).sum(1).abs()
    return list(zip(totals[::2], totals[1::2], strict=True))


def ranked(model: Slim, scores: list[tuple[Tensor, Tensor]]) -> Slim:
    """The same model with each layer's most important units first. `config.importance` has their normalised scores."""
    weights, kept = model.state_dict(), []
    for number, (layer, own) in enumerate(zip(model.bert.encoder["layer"], scores, strict=True)):
        heads, neurons = (F.normalize(one, dim=0).sort(descending=True) for one in own)
        rows = (
            heads.indices[:, None] * layer.head_width + torch.arange(layer.head_width, device=model.device)
        ).flatten()
        moved = reordered(layer.state_dict(), rows, neurons.indices)
        weights |= {f"bert.encoder.layer.{number}.{name}": weight for name, weight in moved.items()}
        kept.append([heads.values.tolist(), neurons.values.tolist()])
    return filled(configured(model.config, model.config.widths, importance=kept), weights)


def widths_within(model: Slim, size: int) -> Widths:
    """Of a ranked model: the same share of its heads and of its neurons, the largest that fits `size`."""
    scores: Any = model.config.importance
    owners = [
        torch.tensor(
            [n for _, n in sorted((-s, n) for n, own in enumerate(scores) for s in own[kind])], dtype=torch.long
        )
        for kind in range(2)
    ]

    def widths(step: int) -> Widths:
        counts = (own[: round(len(own) * step / _STEPS)].bincount(minlength=len(scores)) for own in owners)
        return torch.stack(list(counts), 1).tolist()

    step = bisect_right(range(_STEPS + 1), size, key=lambda step: size_with(configured(model.config, widths(step)))) - 1
    if step < 0 or not any(heads for heads, _ in widths(step)):
        raise UsageError(f"Pruning to {size:,} parameters would leave no head. Keep more, or take the method kd.")
    return widths(step)


def sliced(model: Slim, widths: Widths) -> Slim:
    return filled(configured(model.config, widths), model.state_dict())
