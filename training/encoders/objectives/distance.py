"""ERNIE 2.0: are two passages neighbours, apart in one document, or from two documents?"""

import numpy as np

from training.encoders.objective import Corpus, Example, Objective

ADJACENT, APART, UNRELATED = range(3)


class Distance(Objective):
    classes = 3
    reads = "pooled"

    def make(self, corpus: Corpus, number: int, rng: np.random.Generator) -> Example:
        example = pair(corpus, number, distance := int(rng.integers(self.classes)), rng)
        example.answer = distance
        return example


def pair(corpus: Corpus, number: int, distance: int, rng: np.random.Generator) -> Example:
    """Each second passage is cut in the same way, so that its edges give nothing away."""
    size = 3 * corpus.length // 2
    first, *later = corpus.passage(number, size).split(3)
    second = corpus.other(first, size, rng).split(3)[1] if distance == UNRELATED else later[distance]
    return corpus.example(first, second[: corpus.length - 3 - len(first)].whole())
