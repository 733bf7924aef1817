"""Examples packed into tensors. Short ones share a sequence, each with its own positions and attention."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from training.encoders.data.example import Example

_MULTIPLE = 8  # of the length, which suits matrix units


class Inputs(NamedTuple):
    """[sequence, rows]"""

    tokens: Tensor
    positions: Tensor
    segments: Tensor
    examples: Tensor  # which one each token belongs to. Padding has -1
    first: Tensor  # for each example, its first token in the flattened states


class Target(NamedTuple):
    """An objective's labels, of all the examples."""

    examples: Tensor
    at: Tensor  # within its example
    values: Tensor


class Batch(NamedTuple):
    task: int
    inputs: Inputs
    in_words: Inputs | None
    targets: dict[str, Target]
    characters: int


def pack(task: int, examples: list[Example], length: int, alone: bool) -> Batch:
    """Generation has each example `alone` in its row, because the memory passes on from segment to segment."""
    targets = {}
    for name in dict.fromkeys(name for example in examples for name in example.labels):
        own = [(index, *e.labels[name]) for index, e in enumerate(examples) if name in e.labels]
        owners = np.repeat([index for index, _, _ in own], [len(at) for _, at, _ in own])
        columns = owners, np.concatenate([at for _, at, _ in own]), np.concatenate([values for _, _, values in own])
        targets[name] = Target(*map(torch.from_numpy, columns))
    in_words = [example.in_words for example in examples if example.in_words]
    characters = sum(len(example.text) for example in examples)
    room = 0 if alone else length
    return Batch(
        task,
        _inputs(examples, room, length),
        _inputs(in_words, room, length) if in_words else None,
        targets,
        characters,
    )


def _inputs(examples: list[Example], room: int, length: int) -> Inputs:
    """Longest first, each in the first row that has room."""
    filled: list[int] = []
    places = {}
    for index in sorted(range(len(examples)), key=lambda index: -len(examples[index].tokens)):
        size = len(examples[index].tokens)
        row = next((row for row, used in enumerate(filled) if used + size <= room), len(filled))
        filled += [0] * (row == len(filled))
        places[index] = row, filled[row]
        filled[row] += size
    longest = max(filled)
    arrays = np.zeros((4, max(longest, min(-(-longest // _MULTIPLE) * _MULTIPLE, length)), len(filled)), np.int64)
    arrays[3] = -1
    for index, (row, start) in places.items():
        tokens, positions, segments, owners = arrays[:, start : start + len(examples[index].tokens), row]
        tokens[:], segments[:], owners[:] = examples[index].tokens, examples[index].parts % 2, index
        positions[:] = np.arange(len(tokens)) % length
    first = [places[index][1] * len(filled) + places[index][0] for index in range(len(examples))]
    return Inputs._make([*torch.from_numpy(arrays), torch.tensor(first)])
