"""CLOWER: the second encoder reads the example in words, and predicts those that the first has hidden."""

from itertools import pairwise
from typing import Any

import numpy as np
from torch import Tensor

from training.encoders.hiding import hide
from training.encoders.objective import Corpus, Example, Labels, Need, Objective, Target


class WordMasking(Objective):
    follows = "masking"

    @property
    def needs(self) -> set[Need]:
        return {"words"}

    def label(self, example: Example, corpus: Corpus, rng: np.random.Generator) -> Labels:
        """A word that has no token stays in characters. `in_words.answer` has where each token starts in `example`."""
        tokens, kept, spans = example.original.copy(), np.ones(len(example.tokens), bool), example.spans.tolist()
        for start, end in pairwise(np.flatnonzero(example.starts_word).tolist()):
            if end - start > 1 and (
                word := corpus.vocabulary.words.get(example.text[spans[start][0] : spans[end - 1][1]])
            ):
                tokens[start], kept[start + 1 : end] = word, False
        at = np.flatnonzero(kept)
        chosen = np.logical_or.reduceat(example.masked, at)
        example.in_words = Example(
            tokens[at], tokens[at], example.parts[at], example.spans[at], example.tags[at], example.text, chosen, at
        )
        return hide(example.in_words, chosen, corpus.vocabulary, rng)

    def loss(self, head: Any, output: Any, target: Target) -> Tensor:
        return output.in_words.token_loss(target)
