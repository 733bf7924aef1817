"""Examples from a release's shards. Example number i is the same under any layout, and after any resume."""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from megatron.core.datasets.indexed_dataset import IndexedDataset

from pipeline.errors import WenmaiError
from pipeline.workspace.storage import MANIFEST, damaged, read_manifest
from training.objectives.causal import Causal
from training.objectives.example import Objective
from training.objectives.span_corruption import SpanCorruption
from training.recipe import Recipe

_MOST_OPEN_SHARDS = 128


class Batch(NamedTuple):
    """Token ids, as [sequence, batch]."""

    encoder: torch.Tensor
    decoder: torch.Tensor
    labels: torch.Tensor
    used: int


class Tokens:
    """Shards, read as one run of tokens."""

    def __init__(self, prefixes: list[Path]) -> None:
        self._open = lru_cache(_MOST_OPEN_SHARDS)(lambda shard: IndexedDataset(str(prefixes[shard])))
        sizes = (self._open(shard).sequence_lengths.sum(dtype=np.int64) for shard in range(len(prefixes)))
        self._starts = np.cumsum([0, *sizes])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def read(self, start: int, count: int) -> np.ndarray:
        shard = int(np.searchsorted(self._starts, start, "right")) - 1
        here = min(count, self._starts[shard + 1] - start)
        # A shard's documents lie end to end, so an offset from its first one reaches all of them.
        tokens = self._open(shard).get(0, int(start - self._starts[shard]), int(here)).astype(np.int64)
        return tokens if here == count else np.concatenate([tokens, self.read(start + here, count - here)])


class Examples:
    """Windows of a range of tokens. Each pass visits all of them, in a new order."""

    def __init__(self, tokens: Tokens, span: range, objective: Objective, seed: int) -> None:
        self._tokens, self._span, self._objective, self._seed = tokens, span, objective, seed
        self.windows = len(span) // objective.window
        self._order: Callable[[int], tuple[int, int, int]] = lru_cache(2)(self._draw_order)

    def _draw_order(self, epoch: int) -> tuple[int, int, int]:
        """A stride that is coprime to the number of windows permutes them, with no table to keep in memory."""
        rng = np.random.default_rng([self._seed, 0, epoch])
        stride = int(self.windows * rng.uniform(0.6, 0.64)) + 1
        while math.gcd(stride, self.windows) != 1:
            stride += 1
        slack = len(self._span) - self.windows * self._objective.window
        return stride, int(rng.integers(self.windows)), int(rng.integers(slack + 1))

    def batch(self, numbers: Iterable[int], device: torch.device) -> Batch:
        examples = []
        for number in numbers:
            stride, first, shift = self._order(number // self.windows)
            start = self._span.start + shift + (first + stride * number) % self.windows * self._objective.window
            rng = np.random.default_rng([self._seed, 1, number])
            examples.append(self._objective.example(self._tokens.read(start, self._objective.window), rng))
        *arrays, used = zip(*examples, strict=True)
        encoder, decoder, labels = (torch.from_numpy(np.stack(rows, axis=1)).to(device) for rows in arrays)
        return Batch(encoder, decoder, labels, sum(used))


class Data:
    def __init__(self, shards: Path, recipe: Recipe) -> None:
        manifest = read_manifest(shards / MANIFEST)
        if manifest is None or damaged(shards, manifest.get("files", {})):
            raise WenmaiError(f"The shards in {shards.resolve()} are missing or cut short.")
        self.vocabulary_size: int = manifest["vocabulary_size"]
        length = recipe.data.length
        self.objective: Objective = SpanCorruption(length, recipe.corruption) if recipe.has_encoder else Causal(length)
        train, held_out = (Tokens([shards / s for s in manifest[split]["shards"]]) for split in ("train", "validation"))
        train_span, held_out_span = range(len(train)), range(len(held_out))
        if len(held_out) < self.objective.window:  # a tiny corpus may draw no validation document
            cut = len(train) - max(len(train) // 50, self.objective.window)
            held_out, train_span, held_out_span = train, train_span[: max(cut, 0)], train_span[cut:]
        if len(train_span) < self.objective.window:
            raise WenmaiError(f"The corpus is too small for sequences of {length}: it has {len(train):,} tokens.")
        self.train = Examples(train, train_span, self.objective, recipe.seed)
        self.held_out = Examples(held_out, held_out_span, self.objective, 0)
