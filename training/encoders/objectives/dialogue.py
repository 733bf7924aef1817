"""ERNIE 1.0: are these turns a real dialogue (0), or is one from another (1)? Segments tell the speakers apart."""

import numpy as np

from training.encoders.objective import Corpus, Example, Need, Objective

_MOST_TURNS = 3


class Dialogue(Objective):
    classes = 2
    reads = "pooled"

    @property
    def needs(self) -> set[Need]:
        return {"dialogues"}

    def make(self, corpus: Corpus, number: int, rng: np.random.Generator) -> Example:
        dialogues = corpus.dialogues
        own = dialogues[index := int(rng.integers(len(dialogues)))]
        start = int(rng.integers(max(1, len(own) - _MOST_TURNS + 1)))
        turns, is_fake = own[start : start + _MOST_TURNS], False
        if rng.random() < 0.5:
            other = dialogues[(index + int(rng.integers(1, len(dialogues)))) % len(dialogues)]
            place, turn = int(rng.integers(len(turns))), other[rng.integers(len(other))]
            turns[place], is_fake = turn, turn.text != turns[place].text
        example = corpus.example(*turns)
        example.answer = int(is_fake)
        return example
