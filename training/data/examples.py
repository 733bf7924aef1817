"""Which text each example is made from."""

import math
from collections.abc import Callable, Sized
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from pipeline.errors import WenmaiError
from pipeline.tokens.vocabulary import FIRST_CHARACTER, read_pieces
from training.data.shards import Shards, Text, read_splits
from training.data.spelling import Translation, Words
from training.objectives.choice import objective_of
from training.objectives.example import Example, Objective, usual_characters
from training.recipe import Recipe

_LONG_WORD_TOKEN = 2  # characters to read for each token of an example in words


@dataclass(frozen=True)
class Source:
    """A stretch of one workspace's tokens."""

    shards: Shards
    span: range
    share: float = 1
    translation: Translation | None = None

    def read(self, start: int, length: int) -> Text:
        text = self.shards.read(start, min(start + length, self.span.stop))
        return self.translation(text) if self.translation else text


class Windows:
    """Places in a source, a stride apart. Each pass visits all of them, in a new order."""

    def __init__(self, span: range, stride: int, seed: int) -> None:
        self._span, self._stride, self._seed = span, stride, seed
        self.count = max(1, len(span) // stride)
        self._order: Callable[[int], tuple[int, int, int]] = lru_cache(2)(self._draw_order)

    def _draw_order(self, epoch: int) -> tuple[int, int, int]:
        """A leap that is coprime to the number of windows permutes them, with no table to keep in memory."""
        rng = np.random.default_rng([self._seed, 0, epoch])
        leap = int(self.count * rng.uniform(0.6, 0.64)) + 1
        while math.gcd(leap, self.count) != 1:
            leap += 1
        slack = max(0, len(self._span) - self.count * self._stride)
        return leap, int(rng.integers(self.count)), int(rng.integers(slack + 1))

    def start(self, number: int) -> int:
        leap, first, shift = self._order(number // self.count)
        return self._span.start + shift + (first + leap * number) % self.count * self._stride


def source_of(number: int, shares: list[float]) -> tuple[int, int]:
    """The sources take turns, so that any run of examples has their shares. Also gives the number within the one."""
    for index in range(len(shares) - 1):
        share = shares[index] / sum(shares[index:])
        before = math.floor(number * share)
        if math.floor((number + 1) * share) > before:
            return index, before
        number -= before
    return len(shares) - 1, number


class Examples:
    def __init__(
        self, sources: list[Source], objective: Objective, batch: int, seed: int, words: Words | None, word_share: float
    ) -> None:
        self.objective, self._batch, self._seed = objective, batch, seed
        self._words, self._word_share = words, word_share if words else 0
        # Examples differ in how much text they take. With the mean for a stride, a pass is about all the text once.
        stride = round(usual_characters(objective, self._word_share))
        self._windows = [Windows(source.span, stride, seed) for source in sources]
        self._sources, self._shares = sources, [source.share for source in sources]

    def __len__(self) -> int:
        """Examples in one pass over every source."""
        return sum(windows.count for windows in self._windows)

    def __getitem__(self, number: int) -> Example:
        """Its `used` counts stored tokens, which are characters."""
        index, own_number = source_of(number, self._shares)
        source, start = self._sources[index], self._windows[index].start(own_number)
        rng = np.random.default_rng([self._seed, 1, number])
        place = (number % self._batch + rng.random()) / self._batch
        if not self._words or rng.random() >= self._word_share:
            return self.objective.example(source.read(start, self.objective.window).tokens, place, rng)
        text = source.read(start, _LONG_WORD_TOKEN * self.objective.window)
        tokens, starts = self._words.join(text)
        pieces, used = self.objective.example(tokens, place, rng)
        return Example(pieces, int(np.append(starts, len(text.tokens))[used]))


class Data:
    def __init__(self, recipe: Recipe, own: Path, blended: list[Path]) -> None:
        """The folders have shards. `blended` is in the order of the recipe's blend."""
        pieces, shares = recipe.data.pieces(own), list(recipe.data.blend.values())
        self.vocabulary_size = FIRST_CHARACTER + len(pieces)
        objective, batch = objective_of(recipe), recipe.data.batch
        train, held_out = [], []
        for folder, share in zip([own, *blended], [1 - sum(shares), *shares], strict=True):
            translation = None if folder == own else Translation(read_pieces(folder), pieces)
            for_training, for_validation = split(*read_splits(folder), objective.window, folder)
            train.append(Source(*for_training, share, translation))
            held_out.append(Source(*for_validation, share, translation))
        words = Words(pieces) if any(len(piece) > 1 for piece in pieces) else None
        self.train = Examples(train, objective, batch, recipe.seed, words, recipe.data.word_share)
        self.held_out = Examples(held_out, objective_of(recipe, held_out=True), batch, 0, None, 0)


def split[Tokens: Sized](
    train: Tokens, held_out: Tokens, window: int, folder: Path
) -> tuple[tuple[Tokens, range], ...]:
    """What to train on and what to hold out, each with its stretch."""
    train_span, held_out_span = range(len(train)), range(len(held_out))
    if len(held_out) < window:  # a tiny corpus may draw no validation document
        cut = max(0, len(train) - max(len(train) // 50, window))
        held_out, train_span, held_out_span = train, train_span[:cut], train_span[cut:]
    if len(train_span) < window:
        raise WenmaiError(f"{folder.resolve()} has {len(train):,} tokens, too few for examples of up to {window}.")
    return (train, train_span), (held_out, held_out_span)
