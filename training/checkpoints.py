"""Sharded checkpoints, which load under any layout, precision or greater depth. One exists only once it is complete.

A weight is stored in fp32 under its name in the whole model, and its moments under `optimizer.MOMENT.NAME`.
"""

import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from megatron.core import dist_checkpointing
from megatron.core.dist_checkpointing.strategies import torch as strategies

from pipeline.errors import WenmaiError
from pipeline.workspace.storage import clear
from training.model.constants import STACKS
from training.optimiser import WEIGHT, Optimiser
from training.recipe import Depth
from training.run import Run

_RECENT = 3
_LAYER = re.compile(r"(.*)(encoder|decoder)_layers\.(\d+)(\..+)")


class Spent(NamedTuple):
    """Up to a step."""

    tokens: int = 0
    seconds: float = 0


def save(run: Run, step: int, stage: Any, optimiser: Optimiser, spent: Spent) -> None:
    """Keeps the latest few, and the last of each stacking stage."""
    unfinished = run.checkpoint(step).with_name("unfinished")
    if dist.get_rank() == 0:
        clear(unfinished)
    dist.barrier()
    shards = stage.sharded_state_dict()
    state = {name: _placed(shards[name], name, tensors) for name, tensors in optimiser.tensors.items()}
    dist_checkpointing.save(state | spent._asdict(), str(unfinished), _InThisProcess("torch_dist", 1))
    if dist.get_rank() == 0:
        unfinished.rename(run.checkpoint(step))
        for old in set(run.saved_steps()[:-_RECENT]) - set(run.plan().recipe.schedule.bounds()):
            shutil.rmtree(run.checkpoint(old))
    dist.barrier()


def load(checkpoint: Path, depth: Depth, stage: Any, optimiser: Optimiser, moments: bool = True) -> None:
    """`depth` is the checkpoint's. A deeper model repeats each whole stack: layers 0, 1 become 0, 1, 0, 1.

    A load cannot name a key twice, so each repeat of the stack is a load of its own.
    """
    shards = stage.sharded_state_dict()
    for repeat in range(max(-(-getattr(stage.depth, stack) // max(getattr(depth, stack), 1)) for stack in STACKS)):
        wanted = {}
        for name, tensors in optimiser.tensors.items():
            copy, source = 0, name
            if match := _LAYER.fullmatch(name):
                copy, number = divmod(int(match[3]), getattr(depth, match[2]))
                source = f"{match[1]}{match[2]}_layers.{number}{match[4]}"
            if copy == repeat:
                wanted[name] = _placed(shards[name], source, tensors if moments else {WEIGHT: tensors[WEIGHT]})
        loaded = dist_checkpointing.load(wanted, str(checkpoint), validate_access_integrity=False)
        for name in optimiser.tensors.keys() & loaded.keys():
            for kind, tensor in loaded[name].items():
                optimiser.tensors[name][kind].copy_(tensor)
    optimiser.publish()


def spent(run: Run, step: int) -> Spent:
    stored = dist_checkpointing.load_common_state_dict(str(run.checkpoint(step))) if step else Spent()._asdict()
    return Spent(*(stored[name] for name in Spent._fields))


def _placed(shard: Any, name: str, tensors: dict[str, torch.Tensor]) -> dict[str, Any]:
    """Tensors that lie where `shard` does. Only one data-parallel rank has them."""
    alike = {"replica_id": (*shard.replica_id[:2], 0)} | ({"dtype": torch.float32} if hasattr(shard, "dtype") else {})
    return {
        kind: replace(shard, key=name if kind == WEIGHT else f"optimizer.{kind}.{name}", data=tensor, **alike)
        for kind, tensor in tensors.items()
    }


class _InThisProcess(strategies.TorchDistSaveShardedStrategy):
    """Megatron's format. Its own writer starts processes, which the SIGTERM that asks for a save would end."""

    def save(self, state: dict[str, Any], folder: Path) -> None:
        by_key, _, _ = strategies._replace_state_dict_keys_with_sharded_keys(state, keep_only_main_replica=True)
        planner = strategies.MCoreSavePlanner(flatten_state_dict=False)
        try:
            dcp.save(strategies.mcore_to_pyt_state_dict(by_key, False), checkpoint_id=folder, planner=planner)
        except dcp.CheckpointException as error:
            cause, _ = next(iter(error.failures.values()))
            raise WenmaiError(f"Cannot save a checkpoint in {Path(folder).parent}. Is the disk full? {cause}") from None
