"""The model that an encoder's run starts from: an earlier run, or a BERT or ERNIE of transformers."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline import hub
from pipeline.errors import UsageError
from pipeline.progress import log
from pipeline.workspace.storage import read_json
from training.encoders.data.example import WORDS, Vocabulary
from training.encoders.recipe import EncoderRecipe
from training.recipe import Depth
from training.run import Run

_OF_THE_MODEL = {"hidden", "heads", "feed_forward", "activation", "epsilon"}


@dataclass(frozen=True)
class Earlier:
    run: Run

    def adapt(self, recipe: EncoderRecipe) -> EncoderRecipe:
        plan = self.run.plan()
        if not isinstance(theirs := plan.recipe, EncoderRecipe):
            raise UsageError(f"--from {self.run.folder.name}: that run is no encoder.")
        shape = theirs.model.model_dump(include=_OF_THE_MODEL) | {"positions": theirs.positions}
        if theirs.model.towers:
            if not recipe.model.towers:
                raise UsageError(f"--from {self.run.folder.name}: only a recipe with towers can go on from ERNIE 3.0.")
            shape["towers"] = theirs.model.towers
        depth = theirs.schedule.stages[-1].encoder
        return _adapted(recipe, shape, depth, list(theirs.tasks), is_foreign=bool(plan.pretrained))

    def write_tokenizer(self, folder: Path) -> None:
        for name in ("tokenizer.json", "tokenizer_config.json"):
            shutil.copyfile(self.run.inputs / name, folder / name)

    def words(self) -> list[str] | None:
        return read_json(self.run.inputs / WORDS)

    def weights(self, recipe: EncoderRecipe) -> dict[str, Any]:
        from training.export.reading import read_weights

        weights = read_weights(self.run.checkpoint(self.run.step()))
        if (table := weights.pop("backbone.tasks.weight", None)) is not None:
            known = list(self.run.plan().recipe.tasks)  # type: ignore[union-attr]
            # A new task starts as the first one, which the model knows best.
            weights["backbone.tasks.weight"] = table[[known.index(t) if t in known else 0 for t in recipe.tasks]]
        return weights


@dataclass(frozen=True)
class Pretrained:
    name: str

    def adapt(self, recipe: EncoderRecipe) -> EncoderRecipe:
        import transformers

        from training.export.classes import is_bert

        with hub.located(self.name) as source, hub.loading(source, "--from names no run of this workspace"):
            config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        if not is_bert(config):
            raise UsageError(
                f"--from {self.name}: it is a {config.model_type} model, and has to be a BERT or an ERNIE."
            )
        shape = {
            "hidden": config.hidden_size,
            "heads": config.num_attention_heads,
            "feed_forward": config.intermediate_size,
            "activation": config.hidden_act,
            "epsilon": config.layer_norm_eps,
            "positions": config.max_position_embeddings,
        }
        return _adapted(recipe, shape, config.num_hidden_layers, [], is_foreign=True)

    def write_tokenizer(self, folder: Path) -> None:
        import transformers

        with hub.located(self.name) as source, hub.loading(source, "--from"):
            tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        special = tokenizer.cls_token, tokenizer.sep_token, tokenizer.mask_token
        if not tokenizer.is_fast or None in special or len(tokenizer) <= len(tokenizer.all_special_ids):
            raise UsageError(f"--from {self.name}: it has no tokenizer in BERT's manner.")
        tokenizer.save_pretrained(folder)

    def words(self) -> None:
        return None

    def weights(self, recipe: EncoderRecipe) -> dict[str, Any]:
        import transformers

        from training.export.bert import from_transformers

        transformers.logging.disable_progress_bar()
        transformers.logging.set_verbosity_error()  # a head that it lacks is drawn anew
        with hub.located(self.name) as source, hub.loading(source, "--from"):
            model, found = transformers.AutoModelForPreTraining.from_pretrained(source, output_loading_info=True)
        if body := [key for key in found["missing_keys"] if ".encoder." in key or ".embeddings." in key]:
            raise UsageError(f"--from {self.name}: it has no weights for {min(body)}.")
        return from_transformers(model.float(), set(found["missing_keys"]))


def _adapted(
    recipe: EncoderRecipe, shape: dict[str, Any], depth: int, learned: list[str], is_foreign: bool
) -> EncoderRecipe:
    """The recipe's tasks, on a model of this shape."""
    schedule: dict[str, Any] = {"stages": [Depth(encoder=depth)], "learned": learned}
    if is_foreign:  # the rates that suit a new model would ruin it
        schedule |= {"optimiser": "adamw", "learning_rate": recipe.schedule.continued_rate, "embedding_factor": 1}
    return recipe.model_copy(
        update={
            "model": recipe.model.model_copy(update=shape),
            "data": recipe.data.model_copy(update={"length": min(recipe.data.length, shape["positions"] or 1 << 30)}),
            "schedule": recipe.schedule.model_copy(update=schedule),
        }
    )


def fitted(weights: dict[str, Any], recipe: EncoderRecipe, vocabulary: Vocabulary) -> dict[str, Any]:
    """What the recipe's model takes of another's weights. What that lacks is left to be drawn."""
    import torch

    depth, towers = recipe.schedule.stages[-1].encoder, recipe.model.towers
    log.info(
        "starting from %d layers of width %d, at a rate of %g",
        depth,
        recipe.model.hidden,
        recipe.schedule.learning_rate,
    )
    if "backbone.tasks.weight" in weights and not recipe.model.task_embeddings:
        weights["backbone.segments.weight"] = (
            weights["backbone.segments.weight"] + weights.pop("backbone.tasks.weight")[0]
        )
    if towers and "understanding.relative_bias.weight" not in weights:  # BERT's heads do not suit a new tower
        return {name: weight for name, weight in weights.items() if name.startswith("backbone.")}
    if recipe.model.words and "words.embedding.weight" not in weights:
        # The second encoder starts as the first, with the mean of its characters for each word.
        for first, second in (("backbone.", "words."), ("understanding.", "word_tower.")):
            weights |= {n.replace(first, second, 1): w.clone() for n, w in weights.items() if n.startswith(first)}
        for name in weights.keys() & {"words.embedding.weight", "word_tower.priors"}:
            table = weights[name][: vocabulary.size]
            weights[name] = torch.cat(
                [table, *(table[vocabulary.ids(word)].mean(0)[None] for word in vocabulary.words)]
            )
    return weights
