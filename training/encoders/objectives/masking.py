"""Predict hidden characters, words, n-grams of words, or ERNIE's knowledge: words, phrases and entities."""

import numpy as np
from pydantic import Field

from training.encoders.hiding import Units, choose, hide, units_of
from training.encoders.objective import Corpus, Example, Labels, Need, TokenObjective


class Masking(TokenObjective):
    units: Units = "ngrams"
    density: float = Field(0.15, gt=0, lt=1)
    most: int = Field(1 << 20, gt=0)  # tokens of an example

    @property
    def needs(self) -> set[Need]:
        return {"annotation"} if self.units == "knowledge" else set()

    def label(self, example: Example, corpus: Corpus, rng: np.random.Generator) -> Labels:
        chosen = choose(units_of(example, self.units, rng), example.is_text, self.density, self.most, rng)
        return hide(example, chosen, corpus.vocabulary, rng)
