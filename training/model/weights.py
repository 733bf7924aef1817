"""A stage's first weights: drawn at random, or stacked from a shallower checkpoint."""

import re
import zlib
from pathlib import Path

import torch
from megatron.core import dist_checkpointing
from megatron.core.dist_checkpointing.dict_utils import nested_values
from megatron.core.dist_checkpointing.mapping import apply_factories

from training.model.stage import Stage
from training.recipe import Depth, Recipe

_LAYER = re.compile(r"(encoder|decoder)_layers\.(\d+)(\..+)")


@torch.no_grad()
def initialise(stage: Stage, recipe: Recipe) -> None:
    """Each whole tensor is drawn from a seed of its name, and a rank takes its slice. So all layouts start alike."""
    final = recipe.schedule.stages[-1]
    shards = stage.sharded_state_dict()
    apply_factories(shards)
    for shard in nested_values(shards):
        if len(shard.global_shape) == 1:
            continue  # a norm's gain starts at one
        spread = (3 * recipe.model.hidden) ** -0.5
        if shard.key.endswith(("linear_proj.weight", "linear_fc2.weight")):  # these add to the residual stream
            spread /= (2 * (final.encoder + final.decoder)) ** 0.5
        generator = torch.Generator().manual_seed(zlib.crc32(f"{recipe.seed}/{shard.key}".encode()))
        shard.data.copy_(spread * torch.randn(shard.global_shape, generator=generator)[shard.global_slice()])


def grow(stage: Stage, checkpoint: Path, old: Depth, new: Depth) -> None:
    """Load a checkpoint of depth `old`, repeating each whole stack: layers 0, 1 become 0, 1, 0, 1.

    Embeddings, position tables and final norms are loaded once. A load cannot name a key twice, so each repeat of
    the stack is a load of its own.
    """
    repeats = max(-(-new.decoder // old.decoder), -(-new.encoder // max(old.encoder, 1)))
    for repeat in range(repeats):
        wanted = {}
        for name, shard in stage.sharded_state_dict().items():
            copy = 0
            if match := _LAYER.fullmatch(name):
                copy, source = divmod(int(match[2]), getattr(old, match[1]))
                shard.key = f"{match[1]}_layers.{source}{match[3]}"
            if copy == repeat:
                wanted[name] = shard
        loaded = dist_checkpointing.load({"model": wanted}, str(checkpoint), validate_access_integrity=False)
        stage.load_state_dict(loaded.get("model", {}), strict=False)
