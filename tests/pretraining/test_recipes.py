import numpy as np
import pytest

from pipeline.errors import UsageError
from pipeline.settings.sections import Train
from tests.pretraining.conftest import recipe_of
from training import sizing
from training.catalogue import load_recipe
from training.layout import choose_layout


@pytest.mark.parametrize(
    ("name", "millions"),
    [("t5-demo", 2.9), ("t5-small", 59), ("t5-base", 211), ("gpt-small", 98), ("wenjin-16b", 15_800)],
)
def test_the_shipped_recipes_have_their_sizes(name, millions):
    recipe = load_recipe(name)
    assert sizing.parameters(recipe, recipe.schedule.stages[-1], 16384) / 1e6 == pytest.approx(millions, rel=0.02)


def test_wenjin_stacks_as_published_and_fits_its_gpus():
    recipe = load_recipe("wenjin-16b")
    assert [(depth.encoder, depth.decoder) for depth in recipe.schedule.stages] == [(12, 12), (24, 12), (24, 24)]
    layout = choose_layout(recipe, Train(), 64)
    assert (layout.tensor, layout.pipeline, layout.data) == (4, 1, 16)
    assert sizing.memory(recipe, 16384, layout).total < 70e9


@pytest.mark.parametrize("steps", [3, 4, 100, 900])
def test_each_stage_gets_steps_and_only_the_last_decays(steps):
    schedule = recipe_of(steps=steps, growth="gated", re_warm_up=0.03).schedule
    bounds = schedule.bounds()
    assert bounds[-1] == steps
    assert (np.diff(bounds) > 0).all()
    assert [schedule.gate(bounds[stage] - 1, stage) for stage in (2, 3)] == [1, 1]
    if steps >= 100:
        peak = schedule.learning_rate
        assert [schedule.rate(bounds[stage] - 1, stage) for stage in (1, 2)] == [peak, peak]
        assert schedule.rate(bounds[1], 2) < peak / 2
        assert 0 < schedule.rate(steps - 1, 3) < peak / 20
        assert schedule.gate(bounds[1], 2) == 0 < schedule.gate(bounds[1] + 1, 2) < 0.5


def test_a_recipe_amends_its_base_and_names_workspaces_from_its_own_folder(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('\ufeffbase = "t5-base"\r\n[data]\r\nbatch = 64\r\nblend = { books = 0.2, "s3://b/w" = 0.1 }\r\n')
    recipe, base = load_recipe(str(path)), load_recipe("t5-base")
    assert (recipe.model, recipe.data.length, recipe.data.batch) == (base.model, base.data.length, 64)
    assert recipe.data.blend == {str(tmp_path / "books"): 0.2, "s3://b/w": 0.1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('base = "t5-tiny"', "its base t5-tiny"),
        ('base = "gpt-small"\nmodel.norm = "deep"', "cannot be exported"),
        ('base = "t5-small"\ndata.blend = { a = 0.5, b = 0.5 }', "less than 1"),
        ('base = "t5-small"\ndata.length = 1024', "sentinels"),
        (
            'base = "t5-small"\nschedule.stages = [{ encoder = 2, decoder = 2 }, { encoder = 1, decoder = 4 }]',
            "fewer layers",
        ),
    ],
)
def test_a_recipe_that_cannot_work_is_refused(tmp_path, text, cause):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(UsageError, match=cause):
        load_recipe(str(tmp_path / "mine.toml"))


@pytest.mark.parametrize(
    ("settings", "gpus", "cause"),
    [
        ({"tensor_parallel": 3}, 0, "heads"),
        ({"pipeline_parallel": 3}, 0, "2 layers of the first stage"),
        ({"data_parallel": 3}, 0, "batch of 4"),
        ({"tensor_parallel": 4}, 2, "needs 4 GPUs"),
        ({"nodes": 3}, 0, "3 nodes do not divide"),
    ],
)
def test_a_layout_that_does_not_divide_is_refused(settings, gpus, cause):
    with pytest.raises(UsageError, match=cause):
        choose_layout(recipe_of(), Train(**settings), gpus)
