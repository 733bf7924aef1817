"""A student with its loss, as the model that transformers' Trainer trains."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from training.distillation.losses import compared, cross_maps, soft_loss, state_loss, virtual_loss
from training.distillation.slim import Slim, Widths, parted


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

    def train(self, mode: bool = True) -> Self:
        """Without dropout, which is slow on a CPU, and which soft labels stand in for."""
        return super().train(False)

    def forward(self, soft: Any = None, states: Any = None, maps: Any = None, **given: Tensor) -> dict[str, Tensor]:
        aim, student, ((ids, real, types), gold) = self.aim, self.student, parted(given)
        losses = []
        for widths in self._sandwich():
            own = student.bert.states(ids, real, types, widths, first_only=student.first_only and not aim.states)
            logits = student.logits(own[-1], real, types)
            loss = aim.gold * student.loss(logits, real, **gold) if aim.gold else logits.new_zeros(())
            if aim.soft:
                theirs = torch.stack([student.choices(one, real) for one in soft.unbind(1)], 1)
                loss = loss + aim.soft * soft_loss(student.choices(logits, real), theirs, aim.temperature)
            if aim.states:
                loss = loss + aim.states * state_loss(compared(own), states, real)
            if aim.maps:
                virtual = cross_maps(student, own, real, types, *maps.shape[1:3])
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
