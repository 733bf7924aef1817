"""How a run is divided among processes."""

from pydantic import BaseModel

from pipeline.errors import UsageError
from pipeline.settings.sections import Slurm, Train
from training.recipe import Recipe

# The embedding has a multiple of this many rows under every layout, so that checkpoints reshard.
VOCABULARY_MULTIPLE = 128


class Layout(BaseModel):
    tensor: int
    pipeline: int
    data: int
    micro_batch: int
    gpu: bool
    bf16: bool
    checkpoint_minutes: float

    @property
    def processes(self) -> int:
        return self.tensor * self.pipeline * self.data


def count_gpus(slurm: Slurm) -> int:
    if slurm.partition:
        return slurm.nodes * slurm.gpus_per_node
    import torch

    return torch.cuda.device_count()


def choose_layout(recipe: Recipe, settings: Train, gpus: int) -> Layout:
    """Raises if the settings do not divide the model or the batch."""
    tensor, pipeline, batch = settings.tensor_parallel, settings.pipeline_parallel, recipe.data.batch
    sizes = {"heads": recipe.model.heads, "feed-forward width": recipe.model.feed_forward}
    for what, size in (sizes | {"padding of the vocabulary": VOCABULARY_MULTIPLE}).items():
        if size % tensor:
            raise UsageError(f"train.tensor_parallel = {tensor} does not divide the model's {what} ({size}).")
    layers = recipe.schedule.stages[0].encoder + recipe.schedule.stages[0].decoder
    if layers < pipeline:
        raise UsageError(f"train.pipeline_parallel = {pipeline} is more than the {layers} layers of the first stage.")

    fitting = (copies for copies in range(gpus // (tensor * pipeline), 0, -1) if batch % copies == 0)
    data = settings.data_parallel or next(fitting, 1)
    if batch % data:
        raise UsageError(f"train.data_parallel = {data} does not divide the batch of {batch}.")
    if 0 < gpus < tensor * pipeline * data:
        raise UsageError(f"This layout needs {tensor * pipeline * data} GPUs, and there are {gpus}.")
    # A pipeline idles unless it has a pass in flight for each of its stages.
    most = recipe.data.micro_batch or max(1, batch // data // pipeline)
    return Layout(
        tensor=tensor,
        pipeline=pipeline,
        data=data,
        micro_batch=next(size for size in range(most, 0, -1) if batch // data % size == 0),
        gpu=gpus > 0,
        bf16=settings.precision == "bf16" or (settings.precision == "auto" and gpus > 0),
        checkpoint_minutes=settings.checkpoint_minutes,
    )
