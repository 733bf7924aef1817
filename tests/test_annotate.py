"""The real tagger, and its stage. `wenmai tagger` installs it."""

import json
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.annotation import agreement
from pipeline.annotate.finding import DEFAULT, describe
from pipeline.annotate.neighbours import neighbours
from pipeline.annotate.tagger import Tagger
from pipeline.annotate.tags import ENTITY, MARKS
from pipeline.tokens.vocabulary import WORD_START
from tests.command import corpus, snapshot, wenmai
from tests.finetuning.made_up import finetuned, settings, task

__all__ = ["task"]

needs_tagger = pytest.mark.skipif(not find_spec(DEFAULT), reason="needs `wenmai tagger`")
BRIEFLY = "--set", "train.steps=4", "--set", "annotate.characters=1"


@pytest.fixture(scope="module")
def tagger():
    return Tagger(DEFAULT)


@needs_tagger
def test_tags_line_up_with_characters_whatever_comes_before(tagger):
    before = ["", "  ", "😀𠮷\u3000a b\t", "\n\n第一行。\r\n", "很长" * 600 + "。"]
    for text, tags in zip(before, tagger([f"{own}\n他在北京大學讀書。" for own in before]), strict=True):
        own = tags[len(text) + 1 :]
        assert np.flatnonzero(own[:, MARKS] & WORD_START).tolist() == [0, 1, 2, 4, 6, 8]
        assert [describe(DEFAULT)[1]["entity"][code - 1] for code in own[:, ENTITY]] == [*"OO", *["ORG"] * 4, *"OOO"]
    assert [len(tags) for tags in tagger(["", " ", "好"])] == [0, 1, 1]


@needs_tagger
def test_tags_agree_with_the_treebank_and_would_not_if_they_were_shifted(tagger, shared):
    treebank = shared / "tasks/ud_gsdsimp/zh_gsdsimp-ud-dev.conllu.gz"
    found = agreement(tagger, treebank, sentences=100)
    shifted = agreement(lambda texts: [np.roll(tags, 1, 0) for tags in tagger(texts)], treebank, sentences=100)
    assert found["words, F1"] > 0.7 > 0.4 > shifted["words, F1"]
    assert found["punctuation, F1"] > 0.95 > 0.2 > shifted["punctuation, F1"]


def test_the_neighbour_shares_the_rare_part_of_the_title():
    texts = ["熊猫在竹林里的新闻", "今天新闻和明天新闻", "动物园有熊猫", "别人新闻", "无关"]
    assert neighbours(["熊猫 新闻", "", "", "", "无关"], texts)[[0, 1, 4]].tolist() == [2, -1, -1]


def test_a_missing_tagger_gives_the_command_that_installs_it_and_starts_no_run(demo):
    result = wenmai("pretrain", demo, "--recipe", "lert-demo", "--set", "annotate.tagger=zh_core_web_absent")
    assert result.status == 2
    assert result.err.rstrip().endswith("-m spacy download zh_core_web_absent")
    assert not (demo / "runs/lert-demo").exists()


def test_an_encoders_dry_run_needs_no_tagger(demo):
    result = wenmai("pretrain", demo, "--recipe", "ernie3", "--dry-run", "--set", "annotate.tagger=absent")
    assert "tensor 4" in result.out
    assert not (demo / "releases/1/annotations").exists()


@needs_tagger
@pytest.mark.slow
def test_an_encoder_is_annotated_trained_continued_and_finetuned_from_s3(workspace, s3, task, tmp_path):
    (workspace / ".lock").unlink()
    s3.put(str(workspace), "bucket/annotated", recursive=True)
    for flags in (("--recipe", "lert-demo"), ("--recipe", "ernie3-demo", "--from", "lert-demo")):
        result = wenmai("pretrain", "s3://bucket/annotated", *flags, *BRIEFLY)
        assert result.status == 0, result.err
    assert s3.glob("bucket/annotated/releases/1/annotations/*/manifest.json")
    assert not s3.exists("bucket/annotated/runs/ernie3-demo/inputs/weights.safetensors")
    scores = finetuned(
        "s3://bucket/annotated/runs/ernie3-demo",
        task("classification"),
        tmp_path / "out",
        *settings(100, learning_rate=0.001),
    )
    assert scores["score"] > 0.9


@needs_tagger
@pytest.mark.slow
def test_annotations_are_made_once_shared_between_releases_and_purged(workspace):
    assert wenmai("pretrain", workspace, "--recipe", "bert-demo", *BRIEFLY).status == 0
    assert not (workspace / "releases/1/annotations").exists()
    result = wenmai("pretrain", workspace, "--recipe", "ernie1-demo", "--from", "bert-demo", *BRIEFLY)
    assert "The task dialogue is left out" in result.err
    assert (workspace / "runs/ernie1-demo/hf/config.json").exists(), result.err

    made = snapshot(workspace, "releases/1/annotations/**/*")
    rows = pa.concat_tables(pa.ipc.open_file(path).read_all() for path in made if path.suffix == ".arrow").to_pylist()
    kept = {record["id"]: record for record in wenmai("docs", workspace).records}
    assert 0 < len(rows) < len(kept)
    assert all(row["text"] == kept[row["id"]]["text"] and len(row["pos"]) == len(row["text"]) for row in rows)
    assert "annotate: nothing to do" in wenmai("pretrain", workspace, "--recipe", "lert-demo", *BRIEFLY).err
    assert snapshot(workspace, "releases/1/annotations/**/*") == made

    assert wenmai("remove", workspace, "--url", kept[rows[0]["id"]]["url"]).status == 0
    corpus(workspace)
    assert wenmai("pretrain", workspace, "--recipe", "ernie2-demo", *BRIEFLY).status == 0
    assert json.loads((workspace / "runs/ernie2-demo/run.json").read_text())["release"] == 2
    assert {path.stat().st_nlink for path in workspace.glob("releases/2/annotations/*/*.arrow")} == {1, 2}

    assert wenmai("remove", workspace, "--url", kept[rows[1]["id"]]["url"], "--purge", "--yes").status == 0
    assert not any(rows[1]["text"].encode() in path.read_bytes() for path in workspace.rglob("*") if path.is_file())
