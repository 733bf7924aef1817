"""What every objective gives the trainer."""

from typing import NamedTuple, Protocol

import numpy as np

IGNORED = -100  # a label that adds nothing to the loss


class Example(NamedTuple):
    """Each array has the same length in every example, because pipeline stages exchange tensors of a fixed shape."""

    encoder: np.ndarray  # empty if the model has no encoder
    decoder: np.ndarray
    labels: np.ndarray
    used: int  # how many tokens of the corpus it holds


class Objective(Protocol):
    window: int  # tokens of the corpus that `example` is given
    encoder_length: int
    decoder_length: int

    def example(self, tokens: np.ndarray, rng: np.random.Generator) -> Example: ...
