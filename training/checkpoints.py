"""Sharded checkpoints, which load under any layout. One exists only once it is complete."""

import shutil
from typing import Any

import torch.distributed as dist
from megatron.core import dist_checkpointing
from megatron.core.optimizer import MegatronOptimizer

from pipeline.workspace.storage import clear
from training.model.stage import Stage
from training.run import Run

_RECENT = 3


def save(run: Run, step: int, stage: Stage, optimizer: MegatronOptimizer, tokens: int) -> None:
    """Keeps the latest few, and the last of each stacking stage."""
    unfinished = run.checkpoint(step).with_name("unfinished")
    if dist.get_rank() == 0:
        clear(unfinished)
    dist.barrier()
    dist_checkpointing.save(_state(stage, optimizer, loading=False) | {"tokens": tokens}, str(unfinished))
    if dist.get_rank() == 0:
        unfinished.rename(run.checkpoint(step))
        for old in set(run.saved_steps()[:-_RECENT]) - set(run.plan().recipe.schedule.bounds()):
            shutil.rmtree(run.checkpoint(old))
    dist.barrier()


def resume(run: Run, step: int, stage: Stage, optimizer: MegatronOptimizer) -> None:
    state = dist_checkpointing.load(_state(stage, optimizer, loading=True), str(run.checkpoint(step)))
    stage.load_state_dict(state["model"], strict=False)
    optimizer.load_state_dict(state["optimizer"])


def tokens_seen(run: Run, step: int) -> int:
    return dist_checkpointing.load_common_state_dict(str(run.checkpoint(step)))["tokens"] if step else 0


def _state(stage: Stage, optimizer: MegatronOptimizer, loading: bool) -> dict[str, Any]:
    model = stage.sharded_state_dict()
    return {"model": model, "optimizer": optimizer.sharded_state_dict(model, is_loading=loading)}
