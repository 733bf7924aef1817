"""Lets the heads and neurons that pruning has left stand in for the others, by least squares.

Half by half, the matrix that reads them is fitted so that the states come as near as they can to those of the whole
model. Each fit sees the errors of the halves before it, and makes up for them too.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from training.distillation.halves import Batches, by_token, halves
from training.distillation.slim import Slim

_RIDGE = 0.01  # of a column's mean energy: the pull towards the weights as they are


@torch.no_grad()
def sums_of(model: Slim, batches: Batches) -> list[Tensor]:
    """What each half passes to its layer norm."""
    return [by_token(half.sums(), batches).bfloat16() for half in halves(model, batches)]


@torch.no_grad()
def mend(model: Slim, batches: Batches, wanted: list[Tensor]) -> None:
    for half, sums in zip(halves(model, batches), wanted, strict=True):
        units = F.pad(by_token(half.units, batches), (0, 1), value=1)  # the last column is the bias's
        gram, errors = (units.T @ units).double(), sums - by_token(half.sums(), batches)
        gram.diagonal()[:-1] += _RIDGE * gram.diagonal()[:-1].mean() + 1e-6
        change = torch.linalg.solve(gram, (units.T @ errors).double()).float()
        half.closing.dense.weight.add_(change[:-1].T)
        half.closing.dense.bias.add_(change[-1])
