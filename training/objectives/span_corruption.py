"""T5's objective, with the density drawn anew for each example.

Spans of the text are replaced by sentinels, and the target lists each sentinel with its span.
"""

import numpy as np

from pipeline.tokens.vocabulary import EOS, FIRST_SENTINEL, PAD
from training.objectives.example import IGNORED, Example
from training.recipe import Corruption


class SpanCorruption:
    def __init__(self, length: int, settings: Corruption) -> None:
        self.encoder_length, self._settings = length, settings
        _, masked, spans = self._counts(settings.most_density)
        self.window = self.encoder_length + masked
        self.decoder_length = masked + spans + 1

    def _counts(self, density: float) -> tuple[int, int, int]:
        """Tokens kept, tokens masked and spans, such that the input with its `</s>` is exactly the encoder's length."""
        room, mean_span = self.encoder_length - 1, self._settings.mean_span
        masked = max(1, round(density * room / (1 - density + density / mean_span)))
        spans = max(1, round(masked / mean_span))
        return room - spans, masked, spans

    def example(self, tokens: np.ndarray, rng: np.random.Generator) -> Example:
        kept, masked, spans = self._counts(rng.uniform(self._settings.least_density, self._settings.most_density))
        tokens = tokens[: kept + masked]
        # Spans never touch. One may open or close the text.
        gaps = np.sort(rng.choice(kept + 1, spans, replace=False))
        starts = np.concatenate([[0], np.sort(rng.choice(masked - 1, spans - 1, replace=False)) + 1])
        hidden = np.zeros(len(tokens), bool)
        hidden[np.arange(masked) + np.repeat(gaps, np.diff(starts, append=masked))] = True

        sentinels = FIRST_SENTINEL + np.arange(spans)
        target = np.append(np.insert(tokens[hidden], starts, sentinels), EOS)
        decoder, labels = np.full(self.decoder_length, PAD), np.full(self.decoder_length, IGNORED)
        decoder[1 : len(target)], labels[: len(target)] = target[:-1], target
        return Example(np.append(np.insert(tokens[~hidden], gaps, sentinels), EOS), decoder, labels, len(tokens))
