"""Ranks heads and neurons by what the loss owes to them, so that every smaller model is the first part of a larger."""

import math
from bisect import bisect_right
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pipeline.errors import UsageError
from training.distillation import mending
from training.distillation.halves import Batches, by_token, halves
from training.distillation.slim import Slim, Widths, configured, filled, parted, reordered, size_of, size_with


def importance(model: Slim, batches: Batches) -> list[tuple[Tensor, Tensor]]:
    """For each layer's heads and neurons: the size of the loss's gradient at a gate on each, summed over sequences.

    A gate leaves its unit's mean, which a bias can keep. Sequences count alike, or the few that the model gets wrong
    would decide it all.
    """
    found = []
    for batch in batches:
        ((_, real, types), gold), parts = parted(batch), list(halves(model, [batch]))
        loss = model.loss(model.logits(parts[-1].outputs()[0], real, types), real, **gold)
        gradients = torch.autograd.grad(loss, [half.units[0] for half in parts], materialize_grads=True)
        gates = []
        for half, gradient in zip(parts, gradients, strict=True):
            columns = ((half.units[0] - by_token(half.units, [batch]).mean(0)).detach() * gradient).sum(1)
            gates.append(columns.unflatten(1, (columns.shape[1] // half.unit, half.unit)).sum(2).abs())
        found.append(F.normalize(torch.cat(gates, 1), p=1, eps=1e-30).sum(0))
    totals = torch.stack(found).sum(0).split([count for own in model.config.widths for count in own])
    return list(zip(totals[::2], totals[1::2], strict=True))


def ranked(model: Slim, batches: Batches) -> Slim:
    """The same model with each layer's most important units first. `config.importance` has their normalised scores."""
    weights, scores, kept = model.state_dict(), importance(model, batches[::2]), []
    for number, (layer, own) in enumerate(zip(model.bert.encoder["layer"], scores, strict=True)):
        heads, neurons = (F.normalize(one, dim=0).sort(descending=True) for one in own)
        rows = (
            heads.indices[:, None] * layer.head_width + torch.arange(layer.head_width, device=model.device)
        ).flatten()
        moved = reordered(layer.state_dict(), rows, neurons.indices)
        weights |= {f"bert.encoder.layer.{number}.{name}": weight for name, weight in moved.items()}
        kept.append([heads.values.tolist(), neurons.values.tolist()])
    return filled(configured(model.config, model.config.widths, importance=kept), weights).to(model.device)


def widths_within(model: Slim, size: int) -> Widths:
    """Of a ranked model: the most that fit `size`, with as many parameters in heads as in neurons while both last."""
    scores: Any = model.config.importance
    owners = [
        torch.tensor(
            [n for _, n in sorted((-s, n) for n, own in enumerate(scores) for s in own[kind])], dtype=torch.long
        )
        for kind in range(2)
    ]
    a_head = 2 * model.config.hidden_size // model.config.num_attention_heads  # in neurons

    def widths(neurons: int) -> Widths:
        kept = owners[0][: round(neurons / a_head)], owners[1][:neurons]
        return torch.stack([own.bincount(minlength=len(scores)) for own in kept], 1).tolist()

    counts = range(max(a_head * len(owners[0]), len(owners[1])) + 1)
    most = bisect_right(counts, size, key=lambda count: size_with(configured(model.config, widths(count)))) - 1
    if most < 0 or not any(heads for heads, _ in widths(most)):
        raise UsageError(f"Pruning to {size:,} parameters would leave no head. Keep more, or take the method kd.")
    return widths(most)


def sliced(model: Slim, widths: Widths) -> Slim:
    return filled(configured(model.config, widths), model.state_dict()).to(model.device)


def pruned(model: Slim, size: int, batches: Batches) -> Slim:
    """Of a ranked model. It loses about half at a time, and in between it is mended and ranked again."""
    whole, wanted = size_of(model), mending.sums_of(model, batches)
    rounds = max(1, round(math.log2(whole / size)))
    for left in reversed(range(rounds)):
        model = sliced(model, widths_within(model, round(size * (whole / size) ** (left / rounds))))
        mending.mend(model, batches, wanted)
        model = ranked(model, batches) if left else model
    return model
