"""Predict each token from those before it."""

import numpy as np

from pipeline.tokens.vocabulary import EOS
from training.objectives.example import Example, Piece


class Causal:
    encoder_length = 0

    def __init__(self, length: int) -> None:
        self.window = length

    def sizes(self, place: float) -> tuple[int, int]:
        return self.window, self.window

    def example(self, tokens: np.ndarray, place: float, rng: np.random.Generator) -> Example:
        """A piece starts with `</s>` wherever in a document it lies, as it does when perplexity is scored."""
        tokens = tokens[: self.window]
        texts = np.split(tokens, np.flatnonzero(tokens[:-1] == EOS) + 1)
        return Example([Piece(text[:0], np.append(EOS, text[:-1]), text) for text in texts], len(tokens))
