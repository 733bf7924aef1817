"""CLOWER: an example's `[CLS]` is to be nearest to its own in the second encoder."""

from typing import Any

import numpy as np
import xxhash
from torch import Tensor

from training.encoders.contrast import Contrast
from training.encoders.objective import Corpus, Example, Labels, Target


class SentenceContrast(Contrast):
    def label(self, example: Example, corpus: Corpus, rng: np.random.Generator) -> Labels:
        return Labels([0], [xxhash.xxh32_intdigest(example.original.data)])  # a text that comes twice is no negative

    def loss(self, head: Any, output: Any, target: Target) -> Tensor:
        both = (one.states(target.examples, target.at) for one in (output, output.in_words))
        return self.between(next(both), next(both), target.examples, target.values)
