"""How a run is divided among processes."""

from pydantic import BaseModel

from pipeline.errors import UsageError
from pipeline.settings.sections import Recompute, Slurm, Train
from training.catalogue import AnyRecipe
from training.encoders.recipe import EncoderRecipe
from training.recipe import Depth

# The embedding has a multiple of this many rows under every layout, so that checkpoints reshard.
_VOCABULARY_MULTIPLE = 128
_BUILDERS = 4  # for each GPU. A CPU that trains has no time to spare for them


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
    builders: int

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


def choose_layout(recipe: AnyRecipe, settings: Train, gpus: int, group: int = 1) -> Layout:
    """Raises if the settings do not divide the model or the batch. A `group` of examples stays in one pass."""
    tensor = settings.tensor_parallel or recipe.parallel.tensor
    pipeline, batch, nodes = settings.pipeline_parallel or recipe.parallel.pipeline, recipe.data.batch, settings.nodes
    sizes = {"heads": recipe.model.heads, "feed-forward width": recipe.model.feed_forward, "length": recipe.data.length}
    if isinstance(recipe, EncoderRecipe):
        if pipeline > 1:
            raise UsageError(
                "An encoder has no pipeline parallelism. Use train.tensor_parallel or train.data_parallel."
            )
        if towers := recipe.model.towers:
            sizes |= {"towers' heads": towers.heads, "towers' feed-forward width": towers.feed_forward}
    for what, size in (sizes | {"padding of the vocabulary": _VOCABULARY_MULTIPLE}).items():
        if size % tensor:
            raise UsageError(f"train.tensor_parallel = {tensor} does not divide the model's {what} ({size}).")
    layers = recipe.schedule.stages[0].encoder + recipe.schedule.stages[0].decoder
    if layers < pipeline:
        raise UsageError(f"train.pipeline_parallel = {pipeline} is more than the {layers} layers of the first stage.")

    most_copies = range((gpus or nodes) // (tensor * pipeline), 0, -1)
    fitting = (
        copies for copies in most_copies if batch % (copies * group) == 0 and copies * tensor * pipeline % nodes == 0
    )
    data = settings.data_parallel or next(fitting, 1)
    if batch % (data * group):
        whole = f" into whole groups of {group}" * (group > 1)
        raise UsageError(f"train.data_parallel = {data} does not divide the batch of {batch}{whole}.")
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
        micro_batch=next(size for size in range(max(most // group, 1) * group, 0, -group) if batch // data % size == 0),
        nodes=nodes,
        gpu=gpus > 0,
        bf16=settings.is_bf16(gpus > 0),
        recompute=settings.recompute,
        transformer_engine=settings.transformer_engine and gpus > 0,
        checkpoint_minutes=settings.checkpoint_minutes,
        builders=_BUILDERS * (gpus > 0) if settings.builders < 0 else settings.builders,
    )
