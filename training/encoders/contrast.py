"""CLOWER's contrastive loss between what the two encoders make of the same text."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from training.encoders.objective import Need, Objective


class Contrast(Objective):
    temperature: float = Field(0.05, gt=0)
    group: int = Field(16, gt=0)  # examples that are each other's negatives, under any layout

    follows = "word_masking"

    @property
    def needs(self) -> set[Need]:
        return {"words"}

    @property
    def together(self) -> int:
        return self.group

    def between(self, first: Tensor, second: Tensor, examples: Tensor, kinds: Tensor) -> Tensor:
        """Row i of each is a pair. Rows of the same kind are not each other's negatives. Both directions count."""
        sizes = torch.bincount(examples // self.group).tolist()
        first, second = (F.normalize(rows.float(), dim=1) for rows in (first, second))
        loss = first.new_zeros(())
        for one, other, kind in zip(first.split(sizes), second.split(sizes), kinds.split(sizes), strict=True):
            scores = (one @ other.T / self.temperature).masked_fill(
                (kind[:, None] == kind).fill_diagonal_(False), -torch.inf
            )
            loss = loss + (scores.logsumexp(0).sum() + scores.logsumexp(1).sum()) / 2 - scores.trace()
        return loss
