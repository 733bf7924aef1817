from pathlib import Path

import pytest

from docs.settings import render
from pipeline.errors import UsageError
from pipeline.settings.loading import merge, parse, resolve


def test_flags_win_over_a_file_saved_on_windows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = '[filter]\r\nmin_characters = 5\r\nmin_prose = 0\r\n[spark.conf]\r\n"spark.driver.memory" = "2g"\r\n'
    Path("a.toml").write_text(text, "utf-8-sig")
    flags = ["filter.min_characters = 7", "kenlm.model=模型.arpa", "extract.mask_personal_data=false"]
    assert parse(Path("a.toml"), [*flags, "spark.conf.spark.local.dir=/a=b"]) == {
        "filter": {"min_characters": 7, "min_prose": 0},
        "kenlm": {"model": str(tmp_path / "模型.arpa")},
        "extract": {"mask_personal_data": False},
        "spark": {"conf": {"spark.driver.memory": "2g", "spark.local.dir": "/a=b"}},
    }


def test_thresholds_are_kept_apart_from_what_changes_measurements():
    settings = resolve({}).perplexity
    assert set(settings.measuring()) == {"windows", "window", "precision", "allow_for_genre", "calibrate_on"}
    assert set(settings.thresholds()) == {"cascade", "curve", "percentile", "halving", "seed"}


def test_a_preset_lies_under_other_settings_and_can_be_undone(tmp_path):
    (tmp_path / "a.toml").write_text("[classifier]\nrounds = 2\n")
    literal = parse(tmp_path / "a.toml", ["filter.min_characters=200", "preset=wenjin"])
    settings = resolve(literal)
    assert (settings.filter.min_characters, settings.classifier.rounds, settings.classifier.start) == (200, 2, "crawl")
    assert resolve(merge(literal, parse(None, ["preset=default"]))) == resolve({})
    with pytest.raises(UsageError, match="The presets are default and wenjin"):
        parse(None, ["preset=wenjing"])


def test_a_scorer_is_a_hub_name_unless_it_is_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models/mine").mkdir(parents=True)
    names = [parse(None, [f"gpt.model={name}"])["gpt"]["model"] for name in ("models/mine", "./lost", "org/name")]
    assert names == [str(tmp_path / "models/mine"), str(tmp_path / "lost"), "org/name"]


def test_the_settings_page_is_current():
    assert (Path(__file__).parents[1] / "docs/settings.md").read_text() == render(), "run: python docs/settings.py"
