"""The memory that a training process has, and has used."""

import resource
import sys

import psutil
import torch
import torch.distributed as dist

from pipeline.errors import WenmaiError
from training.catalogue import AnyRecipe
from training.family import sizing_of
from training.layout import Layout
from training.sizing import TOLERANCE, gigabytes


def require_room(recipe: AnyRecipe, vocabulary_size: int, layout: Layout) -> None:
    """At the final depth, so that a run does not fail days later, when it grows."""
    needed = sizing_of(recipe).memory(recipe, vocabulary_size, layout).total
    if layout.gpu:
        there = torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory
    else:
        there = psutil.virtual_memory().total * layout.nodes // layout.processes
    if needed > there * (1 + TOLERANCE):
        raise WenmaiError(
            f"Each process needs about {gigabytes(needed)}, and has {gigabytes(there)}. Lower train.micro_batch, set "
            "train.recompute=layers, or divide the model further. `wenmai pretrain --dry-run` shows the effect."
        )


class Meter:
    """On a GPU, the peak of its tensors. On a CPU, how far the process has grown since the meter was made."""

    def __init__(self, layout: Layout) -> None:
        self._gpu, self._start = layout.gpu, psutil.Process().memory_info().rss

    def peak(self) -> int:
        """In bytes, of the process that has needed most."""
        resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        own = torch.cuda.max_memory_allocated() if self._gpu else resident - self._start
        most = torch.tensor(own, device=torch.cuda.current_device())
        dist.all_reduce(most, dist.ReduceOp.MAX)
        return int(most)
