"""How a run is divided among processes."""

from pydantic import BaseModel

from pipeline.errors import UsageError
from pipeline.settings.sections import Recompute, Slurm, Train
from training.recipe import Depth, Recipe

# The embedding has a multiple of this many rows under every layout, so that checkpoints reshard.
_VOCABULARY_MULTIPLE = 128


class Layout(BaseModel):
    tensor: int
    pipeline: int
    data: int
    micro_batch: int
    nodes: int
    gpu: bool
    bf16: bool
    recompute: Recompute
    transformer_engine: bool
    checkpoint_minutes: float

    @property
    def processes(self) -> int:
        return self.tensor * self.pipeline * self.data

    def layers_of(self, rank: int, depth: Depth) -> range:
        """Those of a pipeline stage, counted through the encoder and on through the decoder."""
        total = depth.encoder + depth.decoder
        return range(rank * total // self.pipeline, (rank + 1) * total // self.pipeline)


def embedding_rows(vocabulary_size: int) -> int:
    return -(-vocabulary_size // _VOCABULARY_MULTIPLE) * _VOCABULARY_MULTIPLE


def count_gpus(slurm: Slurm, nodes: int = 1) -> int:
    """Nodes that join are taken to have as many as this one."""
    if slurm.partition:
        return slurm.nodes * slurm.gpus_per_node
    import torch

    return nodes * torch.cuda.device_count()


def choose_layout(recipe: Recipe, settings: Train, gpus: int) -> Layout:
    """Raises if the settings do not divide the model or the batch."""
    tensor = settings.tensor_parallel or recipe.parallel.tensor
    pipeline, batch, nodes = settings.pipeline_parallel or recipe.parallel.pipeline, recipe.data.batch, settings.nodes
    sizes = {"heads": recipe.model.heads, "feed-forward width": recipe.model.feed_forward, "length": recipe.data.length}
    for what, size in (sizes | {"padding of the vocabulary": _VOCABULARY_MULTIPLE}).items():
        if size % tensor:
            raise UsageError(f"train.tensor_parallel = {tensor} does not divide the model's {what} ({size}).")
    layers = recipe.schedule.stages[0].encoder + recipe.schedule.stages[0].decoder
    if layers < pipeline:
        raise UsageError(f"train.pipeline_parallel = {pipeline} is more than the {layers} layers of the first stage.")

    most_copies = range((gpus or nodes) // (tensor * pipeline), 0, -1)
    fitting = (copies for copies in most_copies if batch % copies == 0 and copies * tensor * pipeline % nodes == 0)
    data = settings.data_parallel or next(fitting, 1)
    if batch % data:
        raise UsageError(f"train.data_parallel = {data} does not divide the batch of {batch}.")
    if 0 < gpus < tensor * pipeline * data:
        raise UsageError(f"This layout needs {tensor * pipeline * data} GPUs, and there are {gpus}.")
    if tensor * pipeline * data % nodes:
        raise UsageError(f"{nodes} nodes do not divide this layout's {tensor * pipeline * data} processes.")
    # A pipeline idles unless it has a pass in flight for each of its stages.
    most = settings.micro_batch or recipe.data.micro_batch or max(1, batch // data // pipeline)
    return Layout(
        tensor=tensor,
        pipeline=pipeline,
        data=data,
        micro_batch=next(size for size in range(most, 0, -1) if batch // data % size == 0),
        nodes=nodes,
        gpu=gpus > 0,
        bf16=settings.precision == "bf16" or (settings.precision == "auto" and gpus > 0),
        recompute=settings.recompute,
        transformer_engine=settings.transformer_engine and gpus > 0,
        checkpoint_minutes=settings.checkpoint_minutes,
    )
