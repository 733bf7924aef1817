"""ERNIE 2.0: a passage is cut in up to three parts, which are shuffled. Which order are they in?"""

from itertools import permutations

import numpy as np

from training.encoders.objective import Corpus, Example, Objective

ORDERS = [order for count in (1, 2, 3) for order in permutations(range(count))]


class Reordering(Objective):
    classes = len(ORDERS)
    reads = "pooled"

    def make(self, corpus: Corpus, number: int, rng: np.random.Generator) -> Example:
        order = ORDERS[answer := int(rng.integers(self.classes))]
        parts = corpus.passage(number, corpus.length - 1 - len(order)).split(len(order))
        example = corpus.example(*(parts[place] for place in order))
        example.answer = answer
        return example
