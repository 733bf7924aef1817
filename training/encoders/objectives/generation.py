"""ERNIE 3.0: predict each token of a document from those before it, over several segments with a memory."""

import numpy as np
from pydantic import Field

from training.encoders.objective import Corpus, Example, Labels, TokenObjective


class Generation(TokenObjective):
    segments: int = Field(2, gt=0)  # of `data.length` tokens, in one example

    generates = True

    def make(self, corpus: Corpus, number: int, rng: np.random.Generator) -> Example:
        passage = corpus.passage(number, self.segments * corpus.length - 2)
        example = corpus.example(passage, length=self.segments * corpus.length)
        example.answer = passage.is_last and example.spans[:, 1].max() >= len(passage.text.rstrip())
        return example

    def label(self, example: Example, corpus: Corpus, rng: np.random.Generator) -> Labels:
        """`[SEP]` is a label only where the document ends."""
        count = len(example.tokens) - (1 if example.answer else 2)
        return Labels(np.arange(count), example.original[1 : count + 1])
