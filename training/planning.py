"""Decides what a new run is pinned to, and refuses a call that contradicts what an old one is."""

import tempfile
from pathlib import Path
from typing import Any

from pipeline.annotate.asked import Annotation
from pipeline.annotate.finding import describe
from pipeline.errors import UsageError
from pipeline.job import Job
from pipeline.progress import log
from pipeline.release import gate
from pipeline.tokens.enough import FEWEST_TOKENS, too_small
from pipeline.workspace.layout import Workspace
from pipeline.workspace.mirror import mirror
from pipeline.workspace.storage import MANIFEST, fingerprint, read_json
from training.catalogue import AnyRecipe, load_recipe, read_table
from training.encoders.recipe import FILES, EncoderRecipe
from training.recipe import Depth, Recipe
from training.run import Plan, Run
from training.staging import fetch_run, fetch_shards


def new_recipe(job: Job) -> AnyRecipe:
    """As the settings and `--from` change it."""
    recipe = load_recipe(job.recipe, job.settings.train.steps)
    if isinstance(recipe, EncoderRecipe):
        from training.encoders.planning import settled  # which imports torch

        recipe = settled(recipe, job.settings.train)[0]
        return _start(job).adapt(recipe) if job.start_from else recipe
    if given := [kind for kind in FILES if getattr(job.settings.train, kind)]:
        raise UsageError(f"train.{given[0]} is for the encoders' recipes, and {job.recipe} is none.")
    return _continued(job, recipe) if job.start_from else recipe


def check_new(job: Job, recipe: AnyRecipe) -> None:
    if isinstance(recipe, EncoderRecipe):
        from training.encoders.planning import needs, read_files

        read_files(recipe)
        if "annotation" in needs(recipe):
            describe(job.settings.annotate.tagger)
    if job.until:  # a new release is on its way
        _blended_releases(recipe)
    else:
        _plan(job, Run(mirror(job.workspace.run(job.run_name))), recipe)


def pin(job: Job, run: Run) -> Plan:
    plan = _plan(job, run, new_recipe(job))
    if isinstance(plan.recipe, EncoderRecipe):
        from training.encoders.planning import settled, write_inputs

        for task, kind in settled(load_recipe(job.recipe), job.settings.train)[1].items():
            log.warning("The task %s is left out, because train.%s names no file.", task, kind)
        shards = fetch_shards(job.workspace, plan.release or 0)
        write_inputs(run, plan.recipe, shards, _start(job) if job.start_from else None)
    run.pin(plan)
    return plan


def inherited_vocabulary(job: Job, run: Run) -> int:
    """The size of an encoder's, if it is pinned already or comes with the model that it starts from."""
    from training.encoders.data.example import Vocabulary

    if run.exists():
        return Vocabulary(run.inputs).size
    with tempfile.TemporaryDirectory(prefix="wenmai-") as scratch:
        _start(job).write_tokenizer(Path(scratch))
        return Vocabulary(Path(scratch)).size


def _earlier(job: Job) -> Run:
    earlier = fetch_run(job.workspace.run(job.start_from)) if job.start_from in job.workspace.runs() else None
    if not earlier or not earlier.finished():
        raise UsageError(f"--from {job.start_from}: the workspace has no finished run of that name.")
    return earlier


def _start(job: Job) -> Any:
    from training.encoders.starting import Earlier, Pretrained

    return Earlier(_earlier(job)) if job.start_from in job.workspace.runs() else Pretrained(job.start_from)


def _continued(job: Job, recipe: Recipe) -> Recipe:
    theirs: Any = _earlier(job).plan().recipe
    final = recipe.schedule.stages[-1]
    deeper = any(getattr(theirs.schedule.stages[-1], s) > getattr(final, s) for s in ("encoder", "decoder"))
    if theirs.model != recipe.model or theirs.objective != recipe.objective or deeper:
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
    release = gate.to_train_on(workspace, asked)
    shards = read_json(workspace.shards(release) / MANIFEST)
    if shards is None:
        raise UsageError(
            f"Release {release} of {workspace.root} has no shards. `wenmai corpus` writes them for the newest release."
        )
    return release, shards


def _blended_releases(recipe: AnyRecipe) -> dict[str, int]:
    return {place: _release(Workspace.at(place), None)[0] for place in recipe.data.blend}


def _plan(job: Job, run: Run, recipe: AnyRecipe) -> Plan:
    workspace = job.workspace
    release, shards = _release(workspace, job.release or (max(workspace.releases(), default=0) if job.until else None))
    if shards["train"]["tokens"] < FEWEST_TOKENS:
        raise too_small(f"release {release} has {shards['train']['tokens']:,} training tokens")
    plan = Plan(
        recipe_name=Path(job.recipe).stem,
        recipe=recipe,
        as_written=fingerprint(read_table(job.recipe)),
        shards=run.relative(mirror(workspace.shards(release))),
        release=release,
        blend=_blended_releases(recipe),
    )
    if job.start_from in workspace.runs():
        earlier = _earlier(job)
        plan.start_from, plan.pretrained = run.relative(earlier.folder), earlier.plan().pretrained
        # An encoder keeps the tokenizer that it starts with, whatever the release's.
        theirs = isinstance(recipe, Recipe) and read_json(workspace.shards(earlier.plan().release or 0) / MANIFEST)
        if theirs and theirs["tokenizer"] != shards["tokenizer"]:
            raise UsageError(
                f"--from {job.start_from}: it was trained with another tokenizer than release {release}'s."
            )
    else:
        plan.pretrained = job.start_from or None
    if isinstance(recipe, EncoderRecipe):
        from training.encoders.planning import needs

        if "annotation" in needs(recipe):
            wanted = job.settings.annotate
            plan.annotation = Annotation.of(wanted.tagger, wanted.characters or recipe.data.annotated, shards["train"])
            plan.annotations = run.relative(mirror(plan.annotation.folder(workspace, release)))
    return plan


def check_resume(job: Job, plan: Plan) -> None:
    train = job.settings.train
    asked_and_pinned = {
        "recipe": (Path(job.recipe).stem, plan.recipe_name),
        "release": (job.release, plan.release),
        "train.steps": (train.steps, plan.recipe.schedule.steps),
        "--from": (job.start_from, Path(plan.start_from).name if plan.start_from else plan.pretrained),
        **{f"train.{kind}": (getattr(train, kind), getattr(plan.recipe.data, kind, [])) for kind in FILES},
    }
    for what, (asked, pinned) in asked_and_pinned.items():
        if asked and asked != pinned:
            raise UsageError(f"The run {job.run_name} has {what} {pinned}, not {asked}. Start another with --name.")
    if fingerprint(read_table(job.recipe)) != plan.as_written:
        log.warning(
            "The recipe %s has changed. The run %s goes on with the one it started with.", job.recipe, job.run_name
        )
