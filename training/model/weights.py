"""A model's first weights. Each whole tensor is drawn from a seed of its name, so that all layouts start alike."""

import zlib

import torch
from megatron.core.dist_checkpointing.dict_utils import nested_values
from megatron.core.dist_checkpointing.mapping import ShardedTensor, apply_factories
from torch import Tensor

from training.model.attention import bucket_of
from training.model.constants import FARTHEST_POSITION, POSITION_BUCKETS
from training.model.deepnorm import deepnorm
from training.model.stage import Stage
from training.recipe import Recipe

_STEEPEST, _GENTLEST = 4, 1  # a head's first attention falls with this power of the distance


@torch.no_grad()
def initialise(stage: Stage, recipe: Recipe) -> None:
    shards = stage.sharded_state_dict()
    apply_factories(shards)
    for shard in nested_values(shards):
        if len(shard.global_shape) == 2:  # a norm's gain starts at one
            fill(shard, _drawn(shard.key, shard.global_shape, recipe))


def fill(shard: ShardedTensor, whole: Tensor) -> None:
    """With its own part of the whole."""
    spans = zip(shard.global_offset, shard.local_shape, strict=True)
    shard.data.copy_(whole[tuple(slice(start, start + size) for start, size in spans)])


def normal(name: str, shape: tuple[int, ...], seed: int) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(zlib.crc32(f"{seed}/{name}".encode())))


def _drawn(name: str, shape: tuple[int, int], recipe: Recipe) -> Tensor:
    stack, final = name.partition("_")[0], recipe.schedule.stages[-1]
    if name.endswith("_bias.weight"):
        return nearness(recipe.model.heads, stack == "decoder")
    weight = normal(name, shape, recipe.seed)
    if recipe.model.norm == "deep" and "_layers." in name:
        return _for_deepnorm(weight, name, recipe.model.heads, deepnorm(recipe, stack).beta)
    if name.endswith(("linear_proj.weight", "linear_fc2.weight")):  # these add to the residual stream
        weight /= (2 * (final.encoder + final.decoder)) ** 0.5
    return weight * (3 * recipe.model.hidden) ** -0.5


def nearness(heads: int, causal: bool) -> Tensor:
    """Heads start out preferring near tokens, each to its own degree. From zero, T5 is slow to learn word order."""
    ahead = torch.arange(-FARTHEST_POSITION, 1 if causal else FARTHEST_POSITION + 1)
    distance = torch.zeros(POSITION_BUCKETS).scatter_reduce(
        0, bucket_of(ahead, causal), ahead.abs().float(), "amin", include_self=False
    )
    return -torch.linspace(_STEEPEST, _GENTLEST, heads)[:, None] * distance.log1p()


def _for_deepnorm(weight: Tensor, name: str, heads: int, beta: float) -> Tensor:
    """Xavier's spread for each of the matrices that Megatron keeps as one."""
    matrices = {"linear_qkv": 3, "linear_kv": 2, "linear_fc1": 2}.get(kind := name.split(".")[-2], 1)
    weight *= (2 / (len(weight) / matrices + weight.shape[1])) ** 0.5
    if kind in ("linear_qkv", "linear_kv"):
        weight.unflatten(0, (heads, matrices, -1))[:, -1] *= beta
    elif kind != "linear_q":
        weight *= beta
    return weight
