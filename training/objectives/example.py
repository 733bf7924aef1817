"""What every objective gives the trainer."""

from statistics import fmean
from typing import NamedTuple, Protocol

import numpy as np

IGNORED = -100  # a label that adds nothing to the loss
PLACES = np.arange(0.01, 1, 0.02)  # to average over
_CHARACTERS_IN_A_TOKEN = 1.4  # of a text that is joined into words


class Piece(NamedTuple):
    """What one document gives an example. Nothing in it attends to another piece."""

    encoder: np.ndarray  # empty if the model has no encoder
    decoder: np.ndarray
    labels: np.ndarray


class Example(NamedTuple):
    pieces: list[Piece]
    used: int  # how many of the tokens that it was given


class Objective(Protocol):
    encoder_length: int
    window: int  # the most tokens that an example can use

    def sizes(self, place: float) -> tuple[int, int]:
        """The tokens that an example of one long document uses, and its labels."""

    def example(self, tokens: np.ndarray, place: float, rng: np.random.Generator) -> Example:
        """`tokens` are documents with `</s>` after each, cut anywhere at both ends.

        `place` is uniform between 0 and 1, and rises through a batch. An objective that lets it set the number of
        labels needs little padding, because the examples of one pass are then alike.
        """


def usual_characters(objective: Objective, word_share: float) -> float:
    """That an example takes from the corpus."""
    return fmean(objective.sizes(place)[0] for place in PLACES) * (1 + word_share * (_CHARACTERS_IN_A_TOKEN - 1))
