"""Chooses whole units of an example, and hides them."""

from typing import Literal

import numpy as np

from pipeline.annotate.tags import MARKS
from training.encoders.data.example import Example, Labels, Vocabulary
from training.encoders.data.passage import unit_starts

Units = Literal["characters", "words", "ngrams", "knowledge"]

_NGRAMS = np.cumsum([0.4, 0.3, 0.2])  # the chances of one, two and three words. The rest have four
_MASKED, _RANDOM = 0.8, 0.1  # of the chosen tokens. The rest stay


def units_of(example: Example, units: Units, rng: np.random.Generator) -> np.ndarray:
    """For each token, the number of its unit."""
    if units == "characters":
        return np.arange(len(example.tokens))
    if units == "knowledge":
        return np.cumsum(unit_starts(example.tags[:, MARKS]))
    words = np.cumsum(example.starts_word)
    if units == "words":
        return words
    return np.repeat(np.arange(len(words) + 1), 1 + _NGRAMS.searchsorted(rng.random(len(words) + 1)))[words]


def choose(units: np.ndarray, allowed: np.ndarray, density: float, most: int, rng: np.random.Generator) -> np.ndarray:
    """Each unit with the chance `density`, but at least one, and no more than have `most` tokens."""
    sizes = np.bincount(units[allowed], minlength=units[-1] + 1)
    draws = np.where(sizes > 0, rng.random(len(sizes)), 2)
    order = draws.argsort()
    chosen = np.zeros(len(sizes), bool)
    chosen[order[(draws[order] < density) & (np.cumsum(sizes[order]) <= most)]] = True
    chosen[order[0]] = True
    return chosen[units] & allowed


def hide(example: Example, chosen: np.ndarray, vocabulary: Vocabulary, rng: np.random.Generator) -> Labels:
    example.masked, at = chosen, np.flatnonzero(chosen)
    draws = rng.random(len(at))
    others = vocabulary.ordinary[rng.integers(len(vocabulary.ordinary), size=len(at))]
    kept_or_other = np.where(draws < _MASKED + _RANDOM, others, example.original[at])
    example.tokens[at] = np.where(draws < _MASKED, vocabulary.mask, kept_or_other)
    return Labels(at, example.original[at])
