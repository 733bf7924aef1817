"""These tests use a GPU where there is one."""

import numpy as np
import pytest

from pipeline.settings.sections import Slurm, Train
from pipeline.text import views
from pipeline.text.chars import Chars
from pipeline.tokens.encoding import Encoder
from pipeline.tokens.indexed import write_shard
from pipeline.tokens.vocabulary import write_tokenizer
from pipeline.workspace.storage import write_json
from training.launch import train
from training.layout import choose_layout, count_gpus
from training.recipe import Recipe
from training.run import Plan, Run

DEPTHS = {
    "span_corruption": [{"encoder": 1, "decoder": 1}, {"encoder": 3, "decoder": 1}, {"encoder": 3, "decoder": 2}],
    "causal": [{"decoder": 2}],
}


def layout_for(run, gpus=None, **settings):
    gpus = count_gpus(Slurm()) if gpus is None else gpus
    return choose_layout(run.plan().recipe, Train(**{"precision": "fp32", "data_parallel": 1} | settings), gpus)


@pytest.fixture(scope="session")
def shards(tmp_path_factory):
    """Sentences of a made-up language with 50 words, which a tiny model can start to learn."""
    folder = tmp_path_factory.mktemp("shards")
    rng = np.random.default_rng(0)
    words = ["".join(map(chr, rng.integers(0x4E00, 0x4EC0, 3))) for _ in range(50)]
    texts = {
        name: Chars.of(["".join(rng.choice(words, 60)) for _ in range(count)], views.verbatim())
        for name, count in (("a", 100), ("b", 100), ("held-out", 10))
    }
    size = write_tokenizer(texts["a"].codes, 1000, folder)
    for name, chars in texts.items():
        write_shard([chars], Encoder(folder), folder / f"{name}.bin", folder / f"{name}.idx")
    splits = {"train": {"shards": ["a", "b"]}, "validation": {"shards": ["held-out"]}}
    write_json(folder / "manifest.json", {"vocabulary_size": size, **splits})
    return folder


@pytest.fixture(scope="session")
def new_run(tmp_path_factory, shards):
    def make(objective="span_corruption", **schedule):
        recipe = Recipe(
            objective=objective,
            model={"hidden": 32, "heads": 4, "feed_forward": 64},
            data={"length": 160, "batch": 4},  # longer than T5's farthest relative position
            schedule={"steps": 60, "learning_rate": 3e-3, "stages": DEPTHS[objective]} | schedule,
        )
        run = Run(tmp_path_factory.mktemp("run"))
        run.pin(Plan(recipe_name="test", recipe=recipe, shards=run.relative(shards)))
        return run

    return make


@pytest.fixture(scope="session")
def trained(new_run):
    """A finished run of each objective, in one process, with a checkpoint every ten steps."""
    runs = {objective: new_run(objective) for objective in DEPTHS}
    for objective, run in runs.items():
        train(run, layout_for(run, checkpoint_minutes=0), len(DEPTHS[objective]), Slurm())
    return runs
