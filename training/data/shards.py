"""Reads a split's shards as one run of tokens, with their marks."""

from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipeline.errors import WenmaiError
from pipeline.tokens.vocabulary import SPLITS
from pipeline.workspace.storage import MANIFEST, damaged, read_manifest

MOST_OPEN_FILES = 128
_MARK_SHIFTS = np.arange(0, 8, 2, dtype=np.uint8)


class Text(NamedTuple):
    tokens: np.ndarray
    marks: np.ndarray


class Shards:
    def __init__(self, prefixes: list[Path]) -> None:
        self._prefixes = prefixes
        self._open = lru_cache(MOST_OPEN_FILES)(self._map)
        sizes = (self._open(shard)[0].sequence_lengths.sum(dtype=np.int64) for shard in range(len(prefixes)))
        self._starts = np.cumsum([0, *sizes])

    def _map(self, shard: int) -> tuple[Any, np.ndarray]:
        from megatron.core.datasets.indexed_dataset import IndexedDataset  # a launcher imports this module too

        prefix = self._prefixes[shard]
        return IndexedDataset(str(prefix)), np.memmap(f"{prefix}.marks", np.uint8, "r")

    def __len__(self) -> int:
        return int(self._starts[-1])

    def document_at(self, position: int) -> range:
        shard = int(self._starts.searchsorted(position, "right")) - 1
        index, start = self._open(shard)[0].index, int(self._starts[shard])
        document = index.sequence_pointers.searchsorted((position - start) * index.dtype_size, "right") - 1
        start += int(index.sequence_pointers[document]) // index.dtype_size
        return range(start, start + int(index.sequence_lengths[document]))

    def read(self, start: int, end: int) -> Text:
        texts = []
        while start < end:
            shard = int(np.searchsorted(self._starts, start, "right")) - 1
            at, count = int(start - self._starts[shard]), int(min(end, self._starts[shard + 1]) - start)
            dataset, packed = self._open(shard)
            marks = (packed[at // 4 : (at + count + 3) // 4, None] >> _MARK_SHIFTS & 3).ravel()[at % 4 :][:count]
            # A shard's documents lie end to end, so an offset from its first one reaches all of them.
            texts.append((dataset.get(0, at, count).astype(np.int64), marks))
            start += count
        return Text(*map(np.concatenate, zip(*texts, strict=True)))


def read_splits(folder: Path) -> tuple[Shards, Shards]:
    """For training, and for validation."""
    manifest = read_manifest(folder / MANIFEST)
    if manifest is None or damaged(folder, manifest.get("files", {})):
        raise WenmaiError(f"The shards in {folder.resolve()} are missing or cut short.")
    train, held_out = (Shards([folder / s for s in manifest[split]["shards"]]) for split in SPLITS)
    return train, held_out
