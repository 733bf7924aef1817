"""The graph's training stages. They pin a run, or resume it, and leave the work to child processes."""

import re
from functools import partial
from pathlib import Path

from pipeline.errors import UsageError
from pipeline.job import Job
from pipeline.progress import log
from pipeline.release import gate
from pipeline.workspace.layout import Workspace
from training import planning
from training.catalogue import AnyRecipe
from training.encoders.recipe import EncoderRecipe
from training.launch import train
from training.layout import Layout, choose_layout, count_gpus
from training.recipe import Recipe
from training.run import Run
from training.staging import fetch_listed, fetch_run, fetch_shards, store_run, store_while_training

_NAME = re.compile(r"\w[\w.+-]{0,99}")


def check(job: Job) -> None:
    if not _NAME.fullmatch(job.run_name):
        raise UsageError(f"{job.run_name!r} cannot name a run. Use letters, digits, '.', '_' and '-' in --name.")
    run = fetch_run(job.workspace.run(job.run_name))
    recipe = recipe_of(job, run)
    layout_of(job, run, recipe, gpus=0)
    if not run.exists():
        planning.check_new(job, recipe)


def recipe_of(job: Job, run: Run) -> AnyRecipe:
    if not run.exists():
        return planning.new_recipe(job)
    planning.check_resume(job, plan := run.plan())
    return plan.recipe


def layout_of(job: Job, run: Run, recipe: AnyRecipe, gpus: int) -> Layout:
    slurm, settings, group = job.settings.slurm, job.settings.train, 1
    if isinstance(recipe, EncoderRecipe):
        from training.encoders.tasks import objectives_of, together  # which import torch

        group = together(objectives_of(recipe, run.inputs if run.exists() else None))
    return choose_layout(
        recipe, settings.model_copy(update={"nodes": slurm.nodes}) if slurm.partition else settings, gpus, group
    )


def pin(job: Job) -> str | None:
    folder = job.workspace.run(job.run_name)
    if (run := fetch_run(folder)).exists():
        return None
    pinned = planning.pin(job, run)
    store_run(folder)
    return f"{pinned.recipe_name} on release {pinned.release}"


def first_stage(job: Job) -> str | None:
    return _train_through(job, 1)


def second_stage(job: Job) -> str | None:
    return _train_through(job, 2)


def remaining_stages(job: Job) -> str | None:
    return _train_through(job, None)


def export(job: Job) -> str | None:
    folder = job.workspace.run(job.run_name)
    run = fetch_run(folder)
    plan, newest = run.plan(), gate.last_accepted(job.workspace)
    if job.release is None and plan.release != newest:
        log.warning(
            "The run %s stays on release %s. To train on release %d, start another: wenmai pretrain %s --recipe %s "
            "--name NAME", job.run_name, plan.release, newest, job.workspace.root, job.recipe,
        )  # fmt: skip
    if run.exported():
        return None
    from training.export.writing import export

    fetch_shards(job.workspace, plan.release or 0)
    export(run, job.workspace.manifest(plan.release or 0))
    store_run(folder)
    return f"wrote runs/{job.run_name}/hf"


def _train_through(job: Job, stage: int | None) -> str | None:
    folder = job.workspace.run(job.run_name)
    run = fetch_run(folder)
    plan = run.plan()
    recipe = plan.recipe
    stage = min(stage or len(recipe.schedule.stages), len(recipe.schedule.stages))
    if run.finished(stage):
        return None
    fetch_shards(job.workspace, plan.release or 0)
    if plan.annotation:
        fetch_listed(plan.annotation.folder(job.workspace, plan.release or 0))
    if plan.start_from and not run.step() and isinstance(recipe, Recipe):
        fetch_run(job.workspace.run(Path(plan.start_from).name))
    slurm = job.settings.slurm
    layout = layout_of(job, run, recipe, count_gpus(slurm, job.settings.train.nodes))
    blended = [fetch_shards(Workspace.at(place), plan.blend[place]) for place in recipe.data.blend]
    train(run, layout, stage, slurm, partial(store_while_training, folder), blended)
    store_run(folder)
    losses = [line["eval_loss"] for line in run.metrics() if "eval_loss" in line]
    return f"step {run.step():,} of {recipe.schedule.steps:,}, held-out loss {losses[0]:.2f} -> {losses[-1]:.2f}"
