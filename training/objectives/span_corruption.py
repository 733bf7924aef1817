"""T5's objective, with a density of its own for each example.

Spans of the text are replaced by sentinels, and the target lists each sentinel with its span.
"""

from bisect import bisect_right

import numpy as np

from pipeline.tokens.vocabulary import EOS, FIRST_SENTINEL, PAD
from training.objectives.example import Example, Piece
from training.recipe import Corruption

_SHORTEST = 2  # one token to hide, and one to go by


class SpanCorruption:
    def __init__(self, length: int, settings: Corruption) -> None:
        self.encoder_length, self._settings = length, settings
        self.window = self.sizes(0)[0] + 8  # and some for documents that are skipped

    def sizes(self, place: float) -> tuple[int, int]:
        density = self._density(place)
        used = self._most(self.encoder_length, density)
        return used, sum(self._counts(used, density)) + 1

    def example(self, tokens: np.ndarray, place: float, rng: np.random.Generator) -> Example:
        pieces, used, room, density = [], 0, self.encoder_length, self._density(place)
        for end in [*np.flatnonzero(tokens == EOS), len(tokens)]:
            text = tokens[used : min(end, used + self._most(room, density))]
            if len(text) >= _SHORTEST:
                pieces.append(self._corrupt(text, density, rng))
                room -= len(pieces[-1].encoder)
                used += len(text)
            if end - used >= _SHORTEST:
                break
            used = end + 1
        return Example(pieces, min(used, len(tokens)))

    def _density(self, place: float) -> float:
        return self._settings.most_density - place * (self._settings.most_density - self._settings.least_density)

    def _counts(self, tokens: int, density: float) -> tuple[int, int]:
        """Tokens to mask, and in how many spans."""
        masked = max(1, round(density * tokens))
        return masked, max(1, round(masked / self._settings.mean_span))

    def _most(self, room: int, density: float) -> int:
        """The longest text whose input, with its `</s>`, fits the room."""

        def input_length(tokens: int) -> int:
            masked, spans = self._counts(tokens, density)
            return tokens - masked + spans + 1

        return bisect_right(range(1, 2 * room + 1), room, key=input_length)

    def _corrupt(self, text: np.ndarray, density: float, rng: np.random.Generator) -> Piece:
        masked, spans = self._counts(len(text), density)
        # Spans never touch. One may open or close the text.
        gaps = np.sort(rng.choice(len(text) - masked + 1, spans, replace=False))
        starts = np.append(0, np.sort(rng.choice(masked - 1, spans - 1, replace=False)) + 1)
        hidden = np.zeros(len(text), bool)
        hidden[np.arange(masked) + np.repeat(gaps, np.diff(starts, append=masked))] = True

        sentinels = FIRST_SENTINEL + np.arange(spans)
        target = np.append(np.insert(text[hidden], starts, sentinels), EOS)
        return Piece(np.append(np.insert(text[~hidden], gaps, sentinels), EOS), np.append(PAD, target[:-1]), target)
