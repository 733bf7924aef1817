"""What the training benchmarks share: shards of the reference prose, and runs that are kept in a cache."""

import argparse
import gzip
import json
import os
import random
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from pipeline.settings.sections import Slurm, Tokenizer, Train
from pipeline.workspace.storage import MANIFEST, fingerprint
from training.catalogue import load_recipe
from training.launch import train
from training.layout import Layout, choose_layout, count_gpus
from training.recipe import Recipe
from training.run import Plan, Run

GPU = count_gpus(Slurm()) > 0
_HELD_OUT_DOCUMENTS = 600


def arguments(about: str, **options: str | None) -> argparse.Namespace:
    """With `shards`, which are written once. An option with no default is required."""
    parser = argparse.ArgumentParser(description=about, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("reference", type=Path, help="a folder of .jsonl.gz files with `text`")
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "wenmai-pretraining"))
    for name, default in options.items():
        parser.add_argument(f"--{name}", default=default, required=default is None)
    given = parser.parse_args()
    given.shards = given.cache / "shards"
    if not (given.shards / MANIFEST).exists():
        _write_shards(given.reference, given.shards)
    return given


def texts_of(reference: Path) -> list[str]:
    lines = (line for path in reference.glob("*.jsonl.gz") for line in gzip.decompress(path.read_bytes()).splitlines())
    texts = sorted({json.loads(line)["text"] for line in lines})
    random.Random(0).shuffle(texts)
    return texts


def _write_shards(reference: Path, folder: Path) -> None:
    from pipeline.text import views
    from pipeline.text.chars import Chars
    from pipeline.tokens.fitting import fit_tokenizer
    from pipeline.tokens.standalone import write_shards

    texts = texts_of(reference)
    held_out, seen = (Chars.of(t, views.verbatim()) for t in (texts[:_HELD_OUT_DOCUMENTS], texts[_HELD_OUT_DOCUMENTS:]))
    fit_tokenizer(seen, Tokenizer().size, folder)
    write_shards(folder, {"train": [seen], "validation": [held_out]})


def amended(recipe: Recipe | str, **changes) -> Recipe:
    recipe = load_recipe(recipe) if isinstance(recipe, str) else recipe
    table = recipe.model_dump()
    return recipe.model_validate(table | {k: table[k] | v if isinstance(v, dict) else v for k, v in changes.items()})


def layout_of(recipe: Recipe, **settings) -> Layout:
    return choose_layout(recipe, Train(**{"data_parallel": 1} | settings), count_gpus(Slurm()))


def trained(recipe: Recipe, shards: Path, **settings) -> Run:
    """Through the launcher, as `wenmai pretrain` trains."""
    run = Run(shards.with_name(fingerprint(recipe.model_dump(), settings)))
    if not run.exists():
        run.pin(Plan(recipe_name="benchmark", recipe=recipe, shards=run.relative(shards)))
    if not run.finished():
        train(run, layout_of(recipe, **settings), len(recipe.schedule.stages), Slurm())
    return run


def one_a_core(calls: Iterable[Callable]) -> list:
    """Each call has a new process with one thread. On a GPU they take turns."""
    os.environ |= {"OMP_NUM_THREADS": "1", "PYTHONWARNINGS": "ignore"}  # Megatron warns of each package that it lacks
    with ProcessPoolExecutor(1 if GPU else None, get_context("spawn"), max_tasks_per_child=1) as pool:
        return [future.result() for future in [pool.submit(call) for call in calls]]
