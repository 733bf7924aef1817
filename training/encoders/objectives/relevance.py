"""ERNIE 2.0's search relevance, without click logs: a title with its own text, a text that BM25 finds, or any."""

import numpy as np

from training.encoders.data.passage import Passage
from training.encoders.objective import Corpus, Example, Need, Objective

OWN, FOUND, UNRELATED = range(3)
_TRIES = 8


class Relevance(Objective):
    classes = 3
    reads = "pooled"

    @property
    def needs(self) -> set[Need]:
        return {"annotation"}

    def make(self, corpus: Corpus, number: int, rng: np.random.Generator) -> Example:
        """If the documents have no titles, the example has no label."""
        answer = int(rng.integers(self.classes))
        for _ in range(_TRIES):
            title, own, found = corpus.searched(corpus.length, rng)
            any_one = corpus.searched(corpus.length, rng)[1] if answer == UNRELATED else None
            if title and found and not (any_one and any_one.document in (own.document, found.document)):
                text = (any_one or (own, found)[answer])[
                    : corpus.length - 3 - len(title := title[: corpus.length // 3])
                ]
                example = corpus.example(Passage.of(title), text.whole())
                example.answer = answer
                return example
        return super().make(corpus, number, rng)
