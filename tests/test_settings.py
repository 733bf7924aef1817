from pathlib import Path

from docs.settings import render
from pipeline.settings.loading import parse, resolve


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
    assert set(settings.measuring()) == {"windows"}
    assert set(settings.thresholds()) == {"percentile", "halving", "seed"}


def test_the_settings_page_is_current():
    assert (Path(__file__).parents[1] / "docs/settings.md").read_text() == render(), "run: python docs/settings.py"
