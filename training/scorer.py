"""The gpt stage: trains the perplexity scorer on the reference sample, with the trainer that every recipe uses."""

from pathlib import Path
from typing import Any

from pipeline import reference
from pipeline.job import Job
from pipeline.settings.sections import Train
from pipeline.text import views
from pipeline.text.chars import Chars
from pipeline.tokens.encoding import Encoder
from pipeline.tokens.indexed import write_shard
from pipeline.tokens.vocabulary import write_tokenizer
from pipeline.workspace import models
from pipeline.workspace.storage import MANIFEST, delete, write_json
from training.launch import train
from training.layout import choose_layout, count_gpus
from training.recipe import load_recipe
from training.run import Plan, Run

RECIPE = "gpt-scorer"
_VOCABULARY = 4096
_TOKENS_ON_CPU, _TOKENS_ON_GPU = 2_000_000, 8_000_000
_MOST_PASSES = 2  # over a small reference, which the model would otherwise learn by heart


def run(job: Job) -> str | None:
    if models.pinned(job, "gpt"):
        return None
    gpus = count_gpus()
    available = _MOST_PASSES * models.require(job, "reference").summary["characters"]
    tokens = job.settings.gpt.tokens or min(_TOKENS_ON_GPU if gpus else _TOKENS_ON_CPU, available)
    data = load_recipe(RECIPE).data
    recipe = load_recipe(RECIPE, max(1, tokens // (data.batch * data.length)))

    def build(folder: Path) -> dict[str, Any]:
        from training.export import export

        scorer = Run(folder)
        if not scorer.exists() or not (folder / "shards" / MANIFEST).exists():
            delete(folder / "checkpoints")
            _write_shards(job, folder / "shards")
            scorer.pin(Plan(recipe_name=RECIPE, recipe=recipe, shards="shards"))
        # One process, whatever the job's own layout, so that the corpus does not depend on how the T5 is trained.
        train(scorer, choose_layout(recipe, Train(data_parallel=1), gpus), 1)
        export(scorer)
        for name in (f"shards/{MANIFEST}", "shards", "checkpoints"):
            delete(folder / name)
        last = scorer.metrics()[-1]
        return {"tokens": last["tokens"], "held_out_loss": last["eval_loss"]}

    return models.fit(job, "gpt", recipe.model_dump(), build)


def _write_shards(job: Job, folder: Path) -> None:
    splits = {"train": "train", "validation": "held_out"}
    texts = {split: Chars.of(reference.load(job, name)["text"], views.folded()) for split, name in splits.items()}
    manifest: dict[str, Any] = {"vocabulary_size": write_tokenizer(texts["train"].codes, _VOCABULARY, folder)}
    for split, chars in texts.items():
        counts = write_shard([chars], Encoder(folder), folder / f"{split}.bin", folder / f"{split}.idx")
        manifest[split] = counts | {"shards": [split]}
    write_json(folder / MANIFEST, manifest)
