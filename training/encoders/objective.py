"""What an objective is. The defaults here make one a classifier of a few lines."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from pipeline.settings.sections import Section
from training.encoders.data.batch import Target
from training.encoders.data.corpus import Corpus
from training.encoders.data.example import Example, Labels

if TYPE_CHECKING:
    from training.encoders.model.network import Output

__all__ = ["Corpus", "Example", "Labels", "Need", "Objective", "Target"]

Need = Literal["annotation", "dialogues", "triples", "words"]


class Objective(Section):
    """A subclass's fields are the options that a recipe can give it."""

    weight: float = Field(1, ge=0)
    ramp: float = Field(0, ge=0, le=1)  # share of the steps over which the weight rises from nothing

    classes: ClassVar[int] = 0
    reads: ClassVar[Literal["states", "pooled", "transformed"]] = "states"  # what the head is given
    follows: ClassVar[str] = ""  # an objective that has to come before it in its task
    generates: ClassVar[bool] = False  # its task goes left to right, through the generation tower

    @property
    def name(self) -> str:
        """Of its loss and its head. Tasks that have the same objective share the head."""
        return type(self).__module__.rpartition(".")[2]

    @property
    def needs(self) -> set[Need]:
        return set()

    @property
    def together(self) -> int:
        """So many examples in a row have to be in one pass."""
        return 1

    def weight_at(self, step: int, steps: int) -> float:
        return self.weight * min(step / (self.ramp * steps), 1) if self.ramp else self.weight

    def make(self, corpus: Corpus, number: int, rng: np.random.Generator) -> Example:
        """Only a task's first objective is asked. All chance has to come from `number` and `rng`."""
        return corpus.example(corpus.passage(number, corpus.length))

    def label(self, example: Example, corpus: Corpus, rng: np.random.Generator) -> Labels | None:
        """By default, the answer that `make` left is the class of `[CLS]`."""
        return None if example.answer is None else Labels([0], [example.answer])

    def head(self, width: int, corpus: Corpus) -> nn.Module | None:
        return nn.Linear(width, self.classes) if self.classes else None

    def loss(self, head: Any, output: Output, target: Target) -> Tensor:
        """Summed over the labels. The trainer divides by their number in the whole step."""
        logits = head(getattr(output, self.reads)(target.examples, target.at))
        return F.cross_entropy(logits.float(), target.values, reduction="sum")


class TokenObjective(Objective):
    """Its labels are tokens, which the model's own head predicts."""

    def loss(self, head: Any, output: Output, target: Target) -> Tensor:
        return output.token_loss(target)
