"""These tests use a GPU where there is one."""

from functools import cache

import numpy as np
import pytest

from pipeline.settings.sections import Slurm, Train
from pipeline.text import views
from pipeline.text.chars import Chars
from pipeline.tokens.fitting import fit_tokenizer
from pipeline.tokens.standalone import write_shards
from training.launch import train
from training.layout import choose_layout, count_gpus
from training.recipe import Recipe
from training.run import Plan, Run

_GROWING = [{"encoder": 1, "decoder": 1}, {"encoder": 3, "decoder": 1}, {"encoder": 3, "decoder": 2}]
# Between them they have each objective, norm, kind of growth and optimiser.
KINDS = {
    "t5": ("span_corruption", "pre", {"stages": _GROWING, "growth": "copy"}),
    "deepnorm": (
        "span_corruption",
        "deep",
        {
            "stages": _GROWING[::2],
            "growth": "gated",
            "gate_opening": 0.4,
            "optimiser": "scaled_adamw",
            "learning_rate": 0.03,
        },
    ),
    "gpt": ("causal", "pre", {"stages": [{"decoder": 2}], "optimiser": "adamw"}),
}
WORDS = (
    "我们 他们 今天 明天 学校 老师 学生 喜欢 认为 发现 城市 国家 经济 发展 科学 技术 "
    "历史 文化 问题 办法 已经 正在 可能 应该 非常 重要 简单 图书馆 计算机 自行车 的 了 在 和"
)


def sentences(count, seed):
    """Documents of a made-up language with few words, which a tiny model can start to learn."""
    rng = np.random.default_rng(seed)
    return [
        "".join("".join(rng.choice(WORDS.split(), 9)) + "。" for _ in range(rng.integers(1, 12))) for _ in range(count)
    ]


def shards_of(folder, train, validation, size=1000):
    """`train` and `validation` have a list of texts for each shard."""
    splits = {"train": train, "validation": validation}
    fit_tokenizer(Chars.of(train[0], views.verbatim()), size, folder)
    write_shards(folder, {name: [Chars.of(t, views.verbatim()) for t in shards] for name, shards in splits.items()})
    return folder


def recipe_of(kind="t5", **schedule):
    objective, norm, own = KINDS[kind]
    return Recipe(
        objective=objective,
        model={"hidden": 32, "heads": 4, "feed_forward": 64, "norm": norm},
        data={"length": 160, "batch": 4},  # longer than T5's farthest relative position
        schedule={"steps": 60, "learning_rate": 3e-3} | own | schedule,
    )


def layout_for(run, gpus=None, **settings):
    gpus = count_gpus(Slurm()) if gpus is None else gpus
    return choose_layout(run.plan().recipe, Train(**{"precision": "fp32", "data_parallel": 1} | settings), gpus)


def finish(run, gpus=None, **settings):
    train(run, layout_for(run, gpus, **settings), len(run.plan().recipe.schedule.stages), Slurm())
    return run


@pytest.fixture(scope="session")
def shards(tmp_path_factory):
    return shards_of(tmp_path_factory.mktemp("shards"), [sentences(150, 0), sentences(150, 1)], [sentences(15, 2)])


@pytest.fixture(scope="session")
def new_run(tmp_path_factory, shards):
    def make(kind="t5", **schedule):
        run = Run(tmp_path_factory.mktemp("run"))
        run.pin(Plan(recipe_name="test", recipe=recipe_of(kind, **schedule), shards=run.relative(shards)))
        return run

    return make


@pytest.fixture(scope="session")
def trained(new_run):
    """Gives a finished run of a kind, in one process, with a checkpoint every ten steps."""
    return cache(lambda kind="t5": finish(new_run(kind), checkpoint_minutes=0))
