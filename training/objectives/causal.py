"""Predict each token from those before it."""

import numpy as np

from pipeline.tokens.vocabulary import EOS
from training.objectives.example import Example


class Causal:
    encoder_length = 0

    def __init__(self, length: int) -> None:
        self.window = self.decoder_length = length

    def example(self, tokens: np.ndarray, rng: np.random.Generator) -> Example:
        """A window starts with `</s>` wherever in a document it lies, as it does when perplexity is scored."""
        return Example(tokens[:0], np.concatenate([[EOS], tokens[:-1]]), tokens, len(tokens))
