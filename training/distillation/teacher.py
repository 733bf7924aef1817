"""A model that is asked about each example once. What it says is kept on disk, under a hash of both."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pipeline.progress import bar
from pipeline.workspace.storage import fingerprint, read_manifest, replacing, write_json
from training.distillation.losses import compared, cross_maps
from training.distillation.serving import INPUTS
from training.distillation.slim import parted
from training.finetuning.batches import Feature, logits, outputs, unpadded

_AT_ONCE = 512  # sequences in a file. A kill loses no more than these
LOGITS, STATES = ("logits",), ("states",)
Wanted = tuple[Any, ...]  # one of those, or ("maps", layers, heads). Only a slim BERT has more than logits


@dataclass(frozen=True)
class Teacher:
    model: Any
    tokenizer: Any
    identity: Any
    cache: Path

    def says(self, asked: Sequence[Feature], *wanted: Wanted) -> list[list[np.ndarray]]:
        """For each thing that is wanted, an array for each sequence. They are mapped from the files."""
        found: list[list[np.ndarray]] = [[] for _ in wanted]
        with bar("teacher", len(asked)) as update:
            for start in range(0, len(asked), _AT_ONCE):
                features = [{n: v for n, v in one.items() if n in INPUTS} for one in asked[start : start + _AT_ONCE]]
                key = fingerprint(self.identity, features)
                paths = {what: self.cache / f"{key}-{'-'.join(map(str, what))}.npy" for what in wanted}
                if missing := [what for what in wanted if read_manifest(paths[what].with_suffix(".json")) is None]:
                    for what, arrays in zip(missing, self._ask(features, missing), strict=True):
                        _store(paths[what], arrays)
                for own, what in zip(found, wanted, strict=True):
                    own += _load(paths[what])
                update(start + len(features), "")
        return found

    def _ask(self, features: list[Feature], wanted: list[Wanted]) -> list[Sequence[np.ndarray]]:
        if wanted == [LOGITS]:
            return [logits(self.model, features, label="")]
        return list(zip(*outputs(self.model, features, partial(self._inside, wanted=wanted), label=""), strict=True))

    def _inside(self, batch: dict[str, torch.Tensor], wanted: list[Wanted]) -> list[tuple[np.ndarray, ...]]:
        (ids, real, types), _ = parted(batch)
        states, lengths, columns = self.model.bert.states(ids, real, types), real.sum(1).tolist(), []
        for what in wanted:
            if what == LOGITS:
                columns.append(unpadded(self.model.logits(states[-1], real, types), batch))
            elif what == STATES:
                rows = compared(states).half().cpu().numpy()
                columns.append([row[:, :n] for row, n in zip(rows, lengths, strict=True)])
            else:
                rows = cross_maps(self.model, states, real, types, *what[1:]).half().cpu().numpy()
                columns.append([row[..., :n, :n] for row, n in zip(rows, lengths, strict=True)])
        return list(zip(*columns, strict=True))


def _store(path: Path, arrays: Sequence[np.ndarray]) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.save(file, np.concatenate([array.ravel() for array in arrays]))
    write_json(path.with_suffix(".json"), [array.shape for array in arrays])


def _load(path: Path) -> list[np.ndarray]:
    shapes = read_manifest(path.with_suffix(".json"))
    ends = np.cumsum([np.prod(shape) for shape in shapes])
    return [part.reshape(shape) for part, shape in zip(np.split(np.load(path, "r"), ends[:-1]), shapes, strict=True)]
