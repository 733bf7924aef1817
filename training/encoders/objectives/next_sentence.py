"""BERT: does the second passage follow the first (0), or is it from another document (1)?"""

import numpy as np

from training.encoders.objective import Corpus, Example, Objective
from training.encoders.objectives.distance import ADJACENT, UNRELATED, pair


class NextSentence(Objective):
    classes = 2
    reads = "pooled"

    def make(self, corpus: Corpus, number: int, rng: np.random.Generator) -> Example:
        answer = int(rng.integers(2))
        example = pair(corpus, number, (ADJACENT, UNRELATED)[answer], rng)
        example.answer = answer
        return example
