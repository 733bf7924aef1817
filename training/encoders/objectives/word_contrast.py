"""CLOWER: the mean of a word's characters is to be nearest to that word, as the second encoder has it."""

from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from training.encoders.contrast import Contrast
from training.encoders.objective import Corpus, Example, Labels, Target


class WordContrast(Contrast):
    words: int = Field(20, gt=0)  # of each example

    def label(self, example: Example, corpus: Corpus, rng: np.random.Generator) -> Labels:
        """Words that are one token of the second encoder, and are not hidden."""
        words: Any = example.in_words
        is_word = words.starts_word & np.append(words.starts_word[1:], True) & words.is_text & ~words.masked
        chosen = rng.permutation(np.flatnonzero(is_word))[: self.words]
        sizes = np.diff(words.answer, append=len(example.tokens))
        return Labels(words.answer[chosen], np.stack([sizes[chosen], chosen, words.original[chosen]], 1))

    def loss(self, head: Any, output: Any, target: Target) -> Tensor:
        sizes, in_words, ids = target.values.T
        steps = torch.arange(int(sizes.max()), device=sizes.device)
        characters = output.states(target.examples[:, None], target.at[:, None] + steps.minimum(sizes[:, None] - 1))
        means = (characters * (steps < sizes[:, None])[..., None]).sum(1) / sizes[:, None]
        return self.between(means, output.in_words.states(target.examples, in_words), target.examples, ids)
