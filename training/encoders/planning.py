"""What an encoder's run is pinned to beyond its recipe: its tokenizer, the user's files, and its first weights."""

import shutil
from itertools import islice
from pathlib import Path
from typing import Any

from pipeline.errors import UsageError
from pipeline.progress import log
from pipeline.settings.sections import Train
from pipeline.tokens.vocabulary import LEXICON, read_pieces, write_tokenizer
from pipeline.workspace.storage import clear, read_json, write_json
from training.encoders.data.example import WORDS, Vocabulary
from training.encoders.data.files import READERS
from training.encoders.objective import Need
from training.encoders.recipe import FILES, EncoderRecipe
from training.encoders.starting import Earlier, Pretrained, fitted
from training.encoders.tasks import needs_of, objectives_of, own_files
from training.run import Run


def settled(recipe: EncoderRecipe, settings: Train) -> tuple[EncoderRecipe, dict[str, Any]]:
    """With the settings' files, and only the tasks that can be trained. Also gives the file that each other lacks."""
    data = recipe.data.model_copy(
        update={kind: getattr(settings, kind) or getattr(recipe.data, kind) for kind in FILES}
    )
    needs = {name: needs_of(own) for name, own in objectives_of(recipe).items() if recipe.tasks[name].share}
    lacking = {name: kind for name in needs for kind in FILES if kind in needs[name] and not getattr(data, kind)}
    tasks = {name: recipe.tasks[name] for name in needs if name not in lacking}
    if not tasks:
        raise UsageError(
            f"The recipe has no task to train{f' without train.{min(lacking.values())}' if lacking else ''}."
        )
    for kind in ("dialogues", "triples"):
        if getattr(data, kind) and not any(kind in needs[name] for name in tasks):
            raise UsageError(f"There are {kind} to train on, and no task of the recipe that reads them.")
    return recipe.model_copy(update={"data": data, "tasks": tasks}), lacking


def needs(recipe: EncoderRecipe) -> set[Need]:
    return {need for objectives in objectives_of(recipe).values() for need in needs_of(objectives)}


def read_files(recipe: EncoderRecipe) -> dict[str, list]:
    return {kind: READERS[kind](paths) for kind in FILES if (paths := getattr(recipe.data, kind))}


def write_inputs(run: Run, recipe: EncoderRecipe, shards: Path, start: Earlier | Pretrained | None = None) -> None:
    """Copies, so that resuming needs neither the user's files nor a hub."""
    clear(run.inputs)
    for kind, rows in read_files(recipe).items():
        write_json(run.inputs / f"{kind}.json", rows)
        log.info("%s: %s", kind, f"{len(rows):,}")
    for path in (*own_files(recipe), shards / LEXICON):
        shutil.copyfile(path, run.inputs / path.name)
    if start:
        start.write_tokenizer(run.inputs)
    else:
        write_tokenizer(read_pieces(shards, words=False), run.inputs, "masked")
    if recipe.model.words:
        spelled = Vocabulary(run.inputs)
        words = (word for word in read_json(shards / LEXICON) if len(word) > 1 and len(spelled.ids(word)) > 1)
        write_json(run.inputs / WORDS, (start and start.words()) or list(islice(words, recipe.model.words)))
    if start:
        from safetensors.torch import save_file

        weights = fitted(start.weights(recipe), recipe, Vocabulary(run.inputs))
        save_file({name: weight.contiguous() for name, weight in weights.items()}, run.first_weights)
