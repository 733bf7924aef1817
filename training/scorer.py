"""The gpt stage: trains the perplexity scorer on the reference sample, or stores the model that the user names."""

from pathlib import Path
from typing import Any

import numpy as np

from pipeline import reference
from pipeline.job import Job
from pipeline.perplexity import pretrained
from pipeline.settings.sections import Slurm, Train
from pipeline.text import views
from pipeline.text.chars import Chars
from pipeline.tokens.fitting import fit_tokenizer
from pipeline.tokens.standalone import write_shards
from pipeline.workspace import models
from pipeline.workspace.storage import MANIFEST, delete
from training.catalogue import load_recipe
from training.launch import train
from training.layout import choose_layout, count_gpus
from training.recipe import Recipe
from training.run import Plan, Run

RECIPE = "gpt-scorer"
_VOCABULARY = 4096
_TOKENS_ON_CPU, _TOKENS_ON_GPU = 2_000_000, 8_000_000
_MOST_PASSES = 2  # over a small reference, which the model would otherwise learn by heart


def run(job: Job) -> str | None:
    if models.pinned(job, "gpt"):
        return None
    if name := job.settings.gpt.model:
        return models.fit(job, "gpt", pretrained.identity(name), lambda folder: pretrained.store(name, folder / "hf"))
    slurm = job.settings.slurm
    available = _MOST_PASSES * models.require(job, "reference").summary["characters"]
    recipe = recipe_for(
        job.settings.gpt.tokens or min(_TOKENS_ON_GPU if count_gpus(slurm) else _TOKENS_ON_CPU, available)
    )

    def build(folder: Path) -> dict[str, Any]:
        texts, held_out = (
            Chars.of(reference.load(job, name)["text"], views.folded()) for name in ("train", "held_out")
        )
        return fit(folder, recipe, texts, held_out, texts.codes, slurm)

    return models.fit(job, "gpt", recipe.model_dump(), build)


def recipe_for(tokens: int) -> Recipe:
    data = load_recipe(RECIPE).data
    return load_recipe(RECIPE, max(1, tokens // (data.batch * data.length)))


def fit(
    folder: Path, recipe: Recipe, texts: Chars, held_out: Chars, vocabulary_from: np.ndarray, slurm: Slurm
) -> dict[str, Any]:
    """Train in `folder`, or resume there, and leave the model in its `hf/`."""
    from training.export.writing import export

    scorer, shards = Run(folder), folder / "shards"
    if not scorer.exists() or not (shards / MANIFEST).exists():
        delete(folder / "checkpoints")
        fit_tokenizer(Chars.joined([vocabulary_from]), _VOCABULARY, shards, words=False)
        write_shards(shards, {"train": [texts], "validation": [held_out]})
        scorer.pin(Plan(recipe_name=RECIPE, recipe=recipe, shards="shards"))
    # One process, whatever the job's own layout, so that the corpus does not depend on how the T5 is trained.
    train(scorer, choose_layout(recipe, Train(data_parallel=1, recompute="norms"), count_gpus(slurm)), 1, slurm)
    export(scorer)
    for name in (f"shards/{MANIFEST}", "shards", "checkpoints", "tensorboard", "losses.html"):
        delete(folder / name)
    last = scorer.metrics()[-1]
    return {"tokens": last["tokens"], "held_out_loss": last["eval_loss"]}
