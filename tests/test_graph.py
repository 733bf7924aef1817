from pkgutil import resolve_name

import pytest

from pipeline.cli.options import Until
from pipeline.graph import GRAPH, STAGES, stages_until
from pipeline.settings.sections import Settings


@pytest.mark.parametrize("stage", GRAPH, ids=lambda stage: stage.name)
def test_entry_points_and_settings_resolve(stage):
    assert all(callable(resolve_name(name)) for name in (stage.entry, stage.check) if name)
    assert stage.settings is None or stage.settings in Settings.model_fields


def test_each_stage_runs_after_all_that_it_needs():
    order = [*(stage.name for stage in stages_until("export")), "pretrain"]
    assert sorted(order) == sorted(STAGES)
    assert all(order.index(need) < order.index(stage.name) for stage in GRAPH for need in stage.needs)


def test_only_the_stages_after_dedup_need_reference_text():
    without = [name for name in Until if STAGES["reference"] not in stages_until(name)]
    assert without == ["fetch", "extract", "filter", "dedup"]
