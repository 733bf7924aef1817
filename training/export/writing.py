"""Writes a run's `hf/`: the model, its tokenizer and a model card."""

import shutil
import warnings
from importlib import resources
from pathlib import Path
from typing import Any

import torch
import torch.distributed.checkpoint as dcp
import transformers
from jinja2 import Template

from pipeline.tokens.vocabulary import read_pieces, write_tokenizer
from pipeline.workspace.storage import clear
from training.export.converting import Weights, llama, t5
from training.run import Run

_GENERATED_TOKENS = 64
_PIPELINES = {"text2text-generation": {"impl": "text_to_text.TextToText", "pt": ["AutoModelForSeq2SeqLM"]}}
_DEEPNORM_CLASSES = {
    "AutoConfig": "modeling_deepnorm_t5.DeepNormT5Config",
    "AutoModelForSeq2SeqLM": "modeling_deepnorm_t5.DeepNormT5ForConditionalGeneration",
}


def export(run: Run, release: dict[str, Any] | None = None) -> None:
    """`release` is the manifest of the one that it was trained on."""
    plan, own = run.plan(), resources.files(__package__)
    recipe, unfinished = plan.recipe, run.folder / "hf.unfinished"
    clear(unfinished)
    pieces = read_pieces(run.folder / plan.shards, words=recipe.data.word_share > 0)
    size = write_tokenizer(pieces, unfinished, for_prompts=not recipe.has_encoder)
    weights = read_weights(run.checkpoint(run.step()))
    weights["embedding.weight"] = weights["embedding.weight"][:size]
    model = (t5 if recipe.has_encoder else llama)(weights, recipe)

    code = []
    if recipe.has_encoder:
        model.config.custom_pipelines = _PIPELINES
        code.append("text_to_text.py")
    if recipe.model.norm == "deep":
        model.config.auto_map = _DEEPNORM_CLASSES
        code.append("modeling_deepnorm_t5.py")
    for name in code:
        (unfinished / name).write_bytes((own / "shipped" / name).read_bytes())
    model.generation_config.max_new_tokens = _GENERATED_TOKENS
    transformers.logging.disable_progress_bar()
    model.save_pretrained(unfinished)
    card = Template((own / "card.md").read_text("utf-8"), trim_blocks=True, keep_trailing_newline=True).render(
        name=run.folder.name, plan=plan, release=release, last=run.metrics()[-1], parameters=model.num_parameters()
    )
    (unfinished / "README.md").write_text(card, "utf-8")
    shutil.rmtree(run.folder / "hf", ignore_errors=True)
    unfinished.rename(run.folder / "hf")


def read_weights(checkpoint: Path) -> Weights:
    """Whole tensors in fp32, whatever the layout that saved them."""
    with warnings.catch_warnings(action="ignore"):  # on there being no process group, and Megatron's on import
        stored = dcp.FileSystemReader(checkpoint).read_metadata().state_dict_metadata
        sizes = {name: getattr(entry, "size", None) for name, entry in stored.items()}
        weights = {
            name: torch.empty(size) for name, size in sizes.items() if size and not name.startswith("optimizer.")
        }
        dcp.load(weights, checkpoint_id=checkpoint, no_dist=True)
    return weights
