"""What a run would take, as tables. Nothing is allocated or written."""

from operator import mul
from typing import Any

from pipeline.job import Job
from pipeline.tokens.vocabulary import FILES, FIRST_CHARACTER, read_pieces
from pipeline.workspace.mirror import pull
from pipeline.workspace.storage import MANIFEST, read_manifest
from training import sizing
from training.catalogue import AnyRecipe
from training.encoders.recipe import EncoderRecipe
from training.family import sizing_of
from training.layout import count_gpus
from training.planning import inherited_vocabulary
from training.pretrain import layout_of, recipe_of
from training.recipe import Recipe
from training.staging import fetch_run

Table = tuple[tuple[str, ...], list[tuple[Any, ...]]]


def tables(job: Job) -> list[Table]:
    recipe = recipe_of(job, run := fetch_run(job.workspace.run(job.run_name)))
    sizes = sizing_of(recipe)
    size, corpus = _vocabulary_and_corpus(job, recipe)
    if isinstance(recipe, EncoderRecipe) and (job.start_from or run.exists()):
        size = inherited_vocabulary(job, run)
    steps = sizing.steps_by_stage(recipe.schedule)
    flops = list(map(mul, steps, sizes.flops_by_stage(recipe, size), strict=True))
    stages: list[tuple[Any, ...]] = [
        (number, depth.encoder, depth.decoder, sizes.parameters(recipe, depth, size), own_steps, f"{own_flops:.2e}")
        for number, (depth, own_steps, own_flops) in enumerate(
            zip(recipe.schedule.stages, steps, flops, strict=True), 1
        )
    ]

    # A run is often planned on a machine that could not train it, so too few GPUs here are no fault.
    layout, gpus = layout_of(job, run, recipe, 0), count_gpus(job.settings.slurm, job.settings.train.nodes)
    layout = layout_of(job, run, recipe, gpus) if gpus >= layout.processes else layout
    settings = job.settings.train
    on_gpu = layout.model_copy(update={"gpu": True, "bf16": settings.is_bf16(gpu=True)})
    on_cpu = layout.model_copy(update={"gpu": False, "bf16": settings.is_bf16(gpu=False)})
    columns = [(*own, own.total) for own in (sizes.memory(recipe, size, one) for one in (on_gpu, on_cpu))]
    memory = list(zip((*sizing.Memory._fields, "total"), *(map(sizing.gigabytes, one) for one in columns), strict=True))

    characters = recipe.schedule.steps * recipe.data.batch * sizes.characters_in_example(recipe)
    passes = f", {characters * (1 - sum(recipe.data.blend.values())) / corpus:,.2f} times the release" if corpus else ""
    facts = [
        ("FLOPs", f"{sum(flops):.2e}"),
        ("characters", f"about {characters:,.0f}{passes}"),
        ("vocabulary", f"{size:,}" + ("" if corpus else " at most: there are no shards yet")),
        ("processes", f"{layout.processes}: tensor {layout.tensor}, pipeline {layout.pipeline}, data {layout.data}"),
        ("sequences in a pass", str(layout.micro_batch)),
    ]
    kinds = (
        f"each {'GPU' if one.gpu else 'CPU process'}, {'bf16' if one.bf16 else 'fp32'}" for one in (on_gpu, on_cpu)
    )
    return [
        (("stage", "encoder", "decoder", "parameters", "steps", "FLOPs"), stages),
        (("memory", *kinds), memory),
        (("run", job.run_name), facts),
    ]


def _vocabulary_and_corpus(job: Job, recipe: AnyRecipe) -> tuple[int, int]:
    folder = job.workspace.shards(job.release or max(job.workspace.releases(), default=0))
    if (shards := read_manifest(folder / MANIFEST)) is None:
        return job.settings.tokenizer.size, 0
    local = pull(folder, {name: shards["files"][name] for name in FILES})
    pieces = recipe.data.pieces(local) if isinstance(recipe, Recipe) else read_pieces(local, words=False)
    return FIRST_CHARACTER + len(pieces), shards["train"]["tokens"]
