"""An encoder's first weights: those of the model that it starts from. The rest are drawn from seeds of their names."""

import math
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor

from training.encoders.data.batches import Batches
from training.encoders.data.example import Example
from training.encoders.model.network import Network
from training.encoders.recipe import EncoderRecipe
from training.model.weights import fill, nearness, normal

_SAMPLE = 2048  # examples to count tokens in
_SPREAD, _WAVE_SPREAD = 0.05, 0.1  # of the embeddings, and of the positions' waves
_SHARPNESS = 12  # how strongly a head at first prefers its neighbour
_FASTEST, _SLOWEST = 2.8, 0.08  # radians that a pair of the positions' numbers turns for each token


@torch.no_grad()
def initialise(network: Network, data: Batches, start: Path) -> None:
    """Of a table that has grown, `start` gives the first rows."""
    recipe = data.recipe
    sample = [data.example(int(data.turns[0]), number) for number in range(min(_SAMPLE, 4 * recipe.schedule.steps))]
    with safe_open(start, "pt") if start.exists() else nullcontext() as stored:
        names = set(stored.keys()) if stored else set()
        for name, shard in network.sharded_state_dict().items():
            is_matrix = len(shard.global_shape) == 2
            if name.startswith("heads.") and not is_matrix:
                whole: Any = torch.zeros(shard.global_shape) if name.endswith("bias") else shard.data.clone()
            elif name.endswith("priors"):
                whole = _priors(
                    [e.in_words or e if name.startswith("word") else e for e in sample], shard.global_shape[0]
                )
            else:
                whole = _drawn(name, shard.global_shape, recipe, is_continued=bool(names))
            given = stored.get_tensor(name) if stored and name in names else None
            if given is not None and (given.shape == whole.shape or not name.startswith("heads.")):
                whole[: len(given)] = given[: len(whole)]
            fill(shard, whole)


def _priors(sample: list[Example], rows: int) -> Tensor:
    """How common each token is. Otherwise the embeddings learn that first, and all drift one way."""
    counts = np.bincount(np.concatenate([example.original for example in sample]), minlength=rows) + 0.2
    return torch.from_numpy(np.log(counts / counts.mean())).float()


def _drawn(name: str, shape: tuple[int, ...], recipe: EncoderRecipe, is_continued: bool) -> Tensor:
    widths = recipe.model.towers if recipe.model.towers and not name.startswith("backbone.") else recipe.model
    kind, head_width = name.split(".")[-2], widths.hidden // widths.heads
    if len(shape) == 1:
        return torch.full(shape, float(kind.endswith("norm") and name.endswith("weight")))
    if kind in ("tasks", "segments") or (kind == "relative_bias" and is_continued and name.startswith("backbone.")):
        return torch.zeros(shape)
    if kind == "relative_bias":
        return nearness(widths.heads, causal=False)
    weight = normal(name, shape, recipe.seed)
    has_waves = bool(recipe.positions) and not recipe.model.towers and widths.heads > 1
    if kind == "embedding":
        weight[:, : head_width * has_waves] = 0
        return weight * _SPREAD
    if kind == "positions":
        angles = torch.arange(shape[0])[:, None] * _speeds(head_width)
        waves = torch.cat([angles.cos(), angles.sin(), torch.zeros(shape[0], shape[1] - head_width)], 1)
        return waves * _WAVE_SPREAD * 2**0.5 if has_waves else weight * _SPREAD
    weight *= (3 * shape[1]) ** -0.5
    if kind in ("linear_proj", "linear_fc2"):  # these add to the residual stream
        weight /= (2 * recipe.schedule.stages[-1].encoder) ** 0.5
    if kind == "linear_qkv" and has_waves:
        _look_at_neighbours(weight.unflatten(0, (widths.heads, 3, head_width)))
    return weight


def _speeds(head_width: int) -> Tensor:
    return torch.logspace(math.log(_FASTEST), math.log(_SLOWEST), head_width // 2, math.e)


def _look_at_neighbours(heads: Tensor) -> None:
    """From random weights BERT takes thousands of steps to find word order, and predicts little until then.

    So the first numbers of the position table are waves, and some heads' queries turn them on by a token or two.
    At least half of the heads are left to see the whole text, without which `[CLS]` is slow to learn anything.
    """
    width = heads.size(2)
    gain = (_SHARPNESS / width**0.5) ** 0.5
    for head, offset in zip(heads[: len(heads) // 2], (-1, 1, -2, 2), strict=False):
        cos, sin = (_speeds(width) * offset).cos().diag(), (_speeds(width) * offset).sin().diag()
        head[:2] /= 4
        head[0, :, :width] += gain * torch.cat([torch.cat([cos, -sin], 1), torch.cat([sin, cos], 1)])
        head[1, :, :width] += gain * torch.eye(width)
