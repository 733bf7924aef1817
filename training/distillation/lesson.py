"""A student with its loss, as the model that transformers' Trainer trains."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from training.distillation.losses import compared, cross_maps, soft_loss, state_loss, virtual_loss
from training.distillation.slim import Slim, Widths
from training.export.shipped.modeling_slim_bert import completed


@dataclass(frozen=True)
class Aim:
    """The weights of a loss's parts."""

    gold: float = 0
    soft: float = 0
    temperature: float = 1
    states: float = 0
    maps: float = 0
    nested: tuple[Widths, ...] = ()  # parts of the student that are trained in its place, from largest to smallest
    sampled: int = 0  # of those between the two ends, in each step


class Lesson(nn.Module):
    def __init__(self, student: Slim, aim: Aim) -> None:
        super().__init__()
        self.student, self.aim, self.config = student, aim, student.config

    def forward(
        self, labels: Any = None, soft: Any = None, states: Any = None, maps: Any = None, **inputs: Tensor
    ) -> dict[str, Tensor]:
        aim, (ids, real, types) = self.aim, completed(**inputs)
        losses = []
        for widths in self._sandwich():
            own = self.student.bert.states(ids, real, types, widths, first_only=not (aim.states or self.config.dual))
            logits = self.student.logits(own[-1], real, types)
            loss = aim.soft * soft_loss(logits, soft, aim.temperature) if aim.soft else 0 * logits.sum()
            if aim.gold and labels is not None:
                loss = loss + aim.gold * F.cross_entropy(logits, labels)
            if aim.states:
                loss = loss + aim.states * state_loss(compared(own), states, real)
            if aim.maps:
                virtual = cross_maps(self.student, own, real, types, *maps.shape[1:3])
                loss = loss + aim.maps * virtual_loss(virtual, maps, real, types)
            losses.append(loss)
        return {"loss": torch.stack(losses).mean()}

    def _sandwich(self) -> list[Any]:
        nested = self.aim.nested
        if len(nested) < 3:
            return [*nested] or [None]
        return [
            nested[0],
            nested[-1],
            *(nested[1 + i] for i in torch.randperm(len(nested) - 2)[: self.aim.sampled].tolist()),
        ]
