"""Writes a run's `hf/`: the model, its tokenizer and a model card."""

from importlib import resources
from pathlib import Path
from typing import Any

import transformers
from jinja2 import Template

from pipeline.tokens.vocabulary import write_tokenizer
from pipeline.workspace.storage import clear, delete
from training.encoders.data.example import Vocabulary
from training.encoders.recipe import EncoderRecipe
from training.export import classes
from training.export.bert import bert, ernie3
from training.export.converting import llama, t5
from training.export.reading import Weights, read_weights
from training.recipe import Recipe
from training.run import Run

_GENERATED_TOKENS = 64


def export(run: Run, release: dict[str, Any] | None = None) -> None:
    """`release` is the manifest of the one that it was trained on. CLOWER's second encoder goes to `hf-words/`."""
    plan, weights = run.plan(), read_weights(run.checkpoint(run.step()))
    recipe, unfinished = plan.recipe, run.folder / "hf.unfinished"
    card = Template(
        (resources.files(__package__) / "card.md").read_text("utf-8"), trim_blocks=True, keep_trailing_newline=True
    )
    for name in ["hf-words"] * bool(getattr(recipe.model, "words", 0)) + ["hf"]:
        clear(unfinished)
        if isinstance(recipe, EncoderRecipe):
            model = _encoder(weights, recipe, run.inputs, unfinished, in_words=name == "hf-words")
        else:
            model = _writer(weights, recipe, run.folder / plan.shards, unfinished)
        classes.save(model, unfinished)
        facts = {"plan": plan, "release": release, "last": run.metrics()[-1], "model": model}
        (unfinished / "README.md").write_text(card.render(name=run.folder.name, folder=name, **facts), "utf-8")
        delete(run.folder / name)
        unfinished.rename(run.folder / name)
    delete(run.first_weights)


def _writer(weights: Weights, recipe: Recipe, shards: Path, folder: Path) -> Any:
    size = write_tokenizer(recipe.data.pieces(shards), folder, "closed" if recipe.has_encoder else "opened")
    weights["embedding.weight"] = weights["embedding.weight"][:size]
    model = (t5 if recipe.has_encoder else llama)(weights, recipe)
    if recipe.has_encoder:
        model.config.custom_pipelines = classes.PIPELINES
    model.generation_config.max_new_tokens = _GENERATED_TOKENS
    return model


def _encoder(weights: Weights, recipe: EncoderRecipe, inputs: Path, folder: Path, in_words: bool) -> Any:
    length = recipe.data.length if recipe.model.towers else recipe.positions
    tokenizer, vocabulary = (
        transformers.AutoTokenizer.from_pretrained(inputs, model_max_length=length),
        Vocabulary(inputs),
    )
    words = list(vocabulary.words) * in_words
    tokenizer.add_tokens([transformers.AddedToken(word, normalized=False) for word in words])
    tokenizer.save_pretrained(folder)
    if recipe.model.towers:
        return ernie3(weights, recipe, vocabulary.size, tokenizer)
    return bert(weights, recipe, vocabulary.size + len(words), tokenizer.pad_token_id, in_words)
