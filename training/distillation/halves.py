"""Goes through a slim BERT by halves of layers, each of which has either heads or neurons. Both are called units."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from training.distillation.slim import Slim, parted
from training.export.shipped.modeling_slim_bert import Closing

Batches = Sequence[dict[str, Tensor]]


class Half(NamedTuple):
    closing: Closing
    unit: int  # the width of one
    states: list[Tensor]  # what it reads of each batch
    units: list[Tensor]  # and what its units say

    def sums(self) -> list[Tensor]:
        return [self.closing.summed(x, u, u.shape[-1]) for x, u in zip(self.states, self.units, strict=True)]

    def outputs(self) -> list[Tensor]:
        return [self.closing.LayerNorm(one) for one in self.sums()]


def halves(model: Slim, batches: Batches) -> Iterator[Half]:
    """A change to the weights of a half's closing reaches the halves after it."""
    embedded = [model.eval().bert.embedded(*parted(batch)[0]) for batch in batches]
    states, masks = [states for states, _ in embedded], [mask for _, mask in embedded]
    for layer, (heads, neurons) in zip(model.bert.encoder["layer"], model.config.widths, strict=True):
        mixed = [layer.mixed(own, own, mask, heads) for own, mask in zip(states, masks, strict=True)]
        yield (half := Half(layer.attention["output"], layer.head_width, states, mixed))
        states = half.outputs()
        yield (half := Half(layer.output, 1, states, [layer.fired(own, neurons) for own in states]))
        states = half.outputs()


def by_token(tensors: Sequence[Tensor], batches: Batches) -> Tensor:
    """A row for each token that is no padding."""
    return torch.cat([own[batch["attention_mask"].bool()] for own, batch in zip(tensors, batches, strict=True)])
