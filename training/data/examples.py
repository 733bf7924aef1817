"""Which text each example is made from."""

import math
from collections.abc import Callable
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


class Windows:
    """Places in a source, a stride apart. Each pass visits all of them, in a new order."""

    def __init__(self, source: Source, stride: int, seed: int) -> None:
        self._source, self._stride, self._seed = source, stride, seed
        self.count = max(1, len(source.span) // stride)
        self._order: Callable[[int], tuple[int, int, int]] = lru_cache(2)(self._draw_order)

    def _draw_order(self, epoch: int) -> tuple[int, int, int]:
        """A leap that is coprime to the number of windows permutes them, with no table to keep in memory."""
        rng = np.random.default_rng([self._seed, 0, epoch])
        leap = int(self.count * rng.uniform(0.6, 0.64)) + 1
        while math.gcd(leap, self.count) != 1:
            leap += 1
        slack = max(0, len(self._source.span) - self.count * self._stride)
        return leap, int(rng.integers(self.count)), int(rng.integers(slack + 1))

    def read(self, number: int, length: int) -> Text:
        leap, first, shift = self._order(number // self.count)
        shards, span, translation = self._source.shards, self._source.span, self._source.translation
        start = span.start + shift + (first + leap * number) % self.count * self._stride
        text = shards.read(start, min(start + length, span.stop))
        return translation(text) if translation else text


class Examples:
    def __init__(
        self, sources: list[Source], objective: Objective, batch: int, seed: int, words: Words | None, word_share: float
    ) -> None:
        self.objective, self._batch, self._seed = objective, batch, seed
        self._words, self._word_share = words, word_share if words else 0
        # Examples differ in how much text they take. With the mean for a stride, a pass is about all the text once.
        stride = round(usual_characters(objective, self._word_share))
        self._windows = [Windows(source, stride, seed) for source in sources]
        self._shares = [source.share for source in sources]

    def __len__(self) -> int:
        """Examples in one pass over every source."""
        return sum(windows.count for windows in self._windows)

    def __getitem__(self, number: int) -> Example:
        """Its `used` counts stored tokens, which are characters."""
        windows, own_number = self._source_of(number)
        rng = np.random.default_rng([self._seed, 1, number])
        place = (number % self._batch + rng.random()) / self._batch
        if not self._words or rng.random() >= self._word_share:
            return self.objective.example(windows.read(own_number, self.objective.window).tokens, place, rng)
        text = windows.read(own_number, _LONG_WORD_TOKEN * self.objective.window)
        tokens, starts = self._words.join(text)
        pieces, used = self.objective.example(tokens, place, rng)
        return Example(pieces, int(np.append(starts, len(text.tokens))[used]))

    def _source_of(self, number: int) -> tuple[Windows, int]:
        """The sources take turns, so that any run of examples has their shares. Also gives the number within one."""
        for index, windows in enumerate(self._windows[:-1]):
            share = self._shares[index] / sum(self._shares[index:])
            before = math.floor(number * share)
            if math.floor((number + 1) * share) > before:
                return windows, before
            number -= before
        return self._windows[-1], number


class Data:
    def __init__(self, recipe: Recipe, own: Path, blended: list[Path]) -> None:
        """The folders have shards. `blended` is in the order of the recipe's blend."""
        pieces, shares = read_pieces(own, words=recipe.data.word_share > 0), list(recipe.data.blend.values())
        self.vocabulary_size = FIRST_CHARACTER + len(pieces)
        objective, batch = objective_of(recipe), recipe.data.batch
        train, held_out = [], []
        for folder, share in zip([own, *blended], [1 - sum(shares), *shares], strict=True):
            translation = None if folder == own else Translation(read_pieces(folder), pieces)
            for_training, for_validation = _split(folder, objective.window)
            train.append(Source(*for_training, share, translation))
            held_out.append(Source(*for_validation, share, translation))
        words = Words(pieces) if any(len(piece) > 1 for piece in pieces) else None
        self.train = Examples(train, objective, batch, recipe.seed, words, recipe.data.word_share)
        self.held_out = Examples(held_out, objective_of(recipe, held_out=True), batch, 0, None, 0)


def _split(folder: Path, window: int) -> tuple[tuple[Shards, range], tuple[Shards, range]]:
    train, held_out = read_splits(folder)
    train_span, held_out_span = range(len(train)), range(len(held_out))
    if len(held_out) < window:  # a tiny corpus may draw no validation document
        cut = max(0, len(train) - max(len(train) // 50, window))
        held_out, train_span, held_out_span = train, train_span[:cut], train_span[cut:]
    if len(train_span) < window:
        raise WenmaiError(f"{folder.resolve()} has {len(train):,} tokens, too few for examples of up to {window}.")
    return (train, train_span), (held_out, held_out_span)
