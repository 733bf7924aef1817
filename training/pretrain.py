"""The graph's training stages. They pin a run, or resume it, and leave the work to child processes."""

import re
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.errors import UsageError
from pipeline.job import Job
from pipeline.progress import log
from pipeline.release import gate
from pipeline.tokens.enough import FEWEST_TOKENS, too_small
from pipeline.workspace.layout import Workspace
from pipeline.workspace.mirror import mirror
from pipeline.workspace.storage import MANIFEST, read_json
from training.launch import train
from training.layout import Layout, choose_layout, count_gpus
from training.recipe import Depth, Recipe, load_recipe
from training.run import Plan, Run
from training.staging import fetch_run, fetch_shards, store_run, store_while_training

_NAME = re.compile(r"\w[\w.+-]{0,99}")


def check(job: Job) -> None:
    if not _NAME.fullmatch(job.run_name):
        raise UsageError(f"{job.run_name!r} cannot name a run. Use letters, digits, '.', '_' and '-' in --name.")
    run = fetch_run(job.workspace.run(job.run_name))
    recipe = recipe_of(job)
    layout_of(job, recipe, gpus=0)
    if not run.exists():
        _blended_releases(recipe)
        if not job.until:  # no new release is on its way
            _plan(job, run)


def recipe_of(job: Job) -> Recipe:
    run = fetch_run(job.workspace.run(job.run_name))
    return _check_resume(job, run) if run.exists() else _recipe(job)


def layout_of(job: Job, recipe: Recipe, gpus: int) -> Layout:
    slurm, settings = job.settings.slurm, job.settings.train
    return choose_layout(
        recipe, settings.model_copy(update={"nodes": slurm.nodes}) if slurm.partition else settings, gpus
    )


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
    if not run.exists():
        run.pin(_plan(job, run))
        store_run(folder)
    plan = run.plan()
    recipe = plan.recipe
    stage = min(stage or len(recipe.schedule.stages), len(recipe.schedule.stages))
    if run.finished(stage):
        return None
    fetch_shards(job.workspace, plan.release or 0)
    if plan.start_from and not run.step():
        fetch_run(job.workspace.run(Path(plan.start_from).name))
    slurm = job.settings.slurm
    layout = layout_of(job, recipe, count_gpus(slurm, job.settings.train.nodes))
    blended = [fetch_shards(Workspace.at(place), plan.blend[place]) for place in recipe.data.blend]
    train(run, layout, stage, slurm, partial(store_while_training, folder), blended)
    store_run(folder)
    losses = [line["eval_loss"] for line in run.metrics() if "eval_loss" in line]
    return f"step {run.step():,} of {recipe.schedule.steps:,}, held-out loss {losses[0]:.2f} -> {losses[-1]:.2f}"


def _recipe(job: Job) -> Recipe:
    recipe = load_recipe(job.recipe, job.settings.train.steps)
    if not job.start_from:
        return recipe
    earlier = fetch_run(job.workspace.run(job.start_from))
    if not earlier.exists() or not earlier.finished():
        raise UsageError(f"--from {job.start_from}: the workspace has no finished run of that name.")
    theirs, final = earlier.plan().recipe, recipe.schedule.stages[-1]
    deeper = any(getattr(theirs.schedule.stages[-1], s) > getattr(final, s) for s in ("encoder", "decoder"))
    if (theirs.model, theirs.objective) != (recipe.model, recipe.objective) or deeper:
        raise UsageError(
            f"--from {job.start_from}: its model has another kind or width than {job.recipe}, or is deeper."
        )
    if bool(theirs.data.word_share) != bool(recipe.data.word_share):
        raise UsageError(f"--from {job.start_from}: only one of the two reads words, so their vocabularies differ.")
    # The earlier weights take the place of the shallow stages.
    schedule = recipe.schedule.model_copy(update={"stages": [Depth(encoder=final.encoder, decoder=final.decoder)]})
    return recipe.model_copy(update={"schedule": schedule})


def _release(workspace: Workspace, asked: int | None) -> tuple[int, dict[str, Any]]:
    """The one to train on, and the manifest of its shards."""
    workspace.require()
    if not workspace.releases():
        raise UsageError(f"{workspace.root} has no release yet. `wenmai corpus` with --reference makes one.")
    release = gate.to_train_on(workspace, asked)
    shards = read_json(workspace.shards(release) / MANIFEST)
    if shards is None:
        raise UsageError(
            f"Release {release} of {workspace.root} has no shards. `wenmai corpus` writes them for the newest release."
        )
    return release, shards


def _blended_releases(recipe: Recipe) -> dict[str, int]:
    return {place: _release(Workspace.at(place), None)[0] for place in recipe.data.blend}


def _plan(job: Job, run: Run) -> Plan:
    workspace = job.workspace
    release, shards = _release(workspace, job.release or (max(workspace.releases(), default=0) if job.until else None))
    if shards["train"]["tokens"] < FEWEST_TOKENS:
        raise too_small(f"release {release} has {shards['train']['tokens']:,} training tokens")

    recipe, start_from = _recipe(job), None
    if job.start_from:
        earlier = Run(mirror(workspace.run(job.start_from)))
        if read_json(workspace.shards(earlier.plan().release or 0) / MANIFEST)["tokenizer"] != shards["tokenizer"]:
            raise UsageError(
                f"--from {job.start_from}: it was trained with another tokenizer than release {release}'s."
            )
        start_from = run.relative(earlier.folder)
    return Plan(
        recipe_name=Path(job.recipe).stem,
        recipe=recipe,
        shards=run.relative(mirror(workspace.shards(release))),
        release=release,
        start_from=start_from,
        blend=_blended_releases(recipe),
    )


def _check_resume(job: Job, run: Run) -> Recipe:
    """Refuse a call that asks for something other than what the run is pinned to."""
    plan = run.plan()
    asked_and_pinned = {
        "recipe": (Path(job.recipe).stem, plan.recipe_name),
        "release": (job.release, plan.release),
        "train.steps": (job.settings.train.steps, plan.recipe.schedule.steps),
        "--from": (job.start_from, plan.start_from and Path(plan.start_from).name),
    }
    for what, (asked, pinned) in asked_and_pinned.items():
        if asked and asked != pinned:
            raise UsageError(f"The run {job.run_name} has {what} {pinned}, not {asked}. Start another with --name.")
    if not plan.start_from and load_recipe(job.recipe, plan.recipe.schedule.steps) != plan.recipe:
        log.warning(
            "The recipe %s has changed. The run %s goes on with the one it started with.", job.recipe, job.run_name
        )
    return plan.recipe
