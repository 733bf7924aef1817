import gzip
import json

import pyarrow as pa
import pytest
from opencc import OpenCC

from pipeline.decontaminate.examples import index_of
from tests.command import corpus, manifest, wenmai

QUESTION = "长江上游最大的支流发源于哪一座山脉？"
PAIR = {"text_a": "花呗额度怎样提升", "text_b": "如何提高借款上限", "label": "1"}


def write_task(folder, name, rows):
    folder.mkdir(exist_ok=True)
    (folder / name).write_bytes(gzip.compress("".join(json.dumps(row) + "\n" for row in rows).encode()))
    return folder


def test_what_counts_as_holding_an_example(tmp_path, articles):
    passage, page, other = max(articles[:50], key=len), articles[60], articles[61]
    write_task(tmp_path, "train.jsonl.gz", [{"text": other}])
    write_task(
        tmp_path, "dev.jsonl.gz", [{"id": "1", "context": passage, "question": QUESTION}, PAIR, {"text": "很好吃"}]
    )
    (tmp_path / "zh-ud-test.conllu").write_text("# sent_id = 1\n# text = 这座桥梁全长三百米，是当地的地标。\n1\t这\n")
    texts = {
        page + QUESTION + other: True,
        page + OpenCC("s2t").convert(" ".join(QUESTION)): True,
        page + passage[300:600]: True,
        PAIR["text_a"] + page + PAIR["text_b"]: True,
        page + "这座桥梁全长三百米，是当地的地标。": True,
        page + passage[300:360]: False,
        page + PAIR["text_a"] + "很好吃": False,
        other: False,
    }
    measured = index_of([str(tmp_path)])(pa.table({"title": [""] * len(texts), "text": list(texts)}))
    assert (measured["overlap"] > 0.8).tolist() == list(texts.values())
    assert measured["example"][3].as_py() == f"{tmp_path.name}/dev.jsonl.gz:2"


def test_an_evaluation_set_reaches_old_batches_and_so_does_an_edit_to_it(workspace, tmp_path):
    first, second = wenmai("docs", workspace).records[:2]
    task = write_task(tmp_path / "task", "dev.jsonl.gz", [{"text": first["text"][-40:], "label": "0"}])
    assert "perplexity: scored 0" in corpus(workspace, "--set", f"decontaminate.tasks={task}").err
    assert manifest(workspace, 2)["counts"]["dropped"]["contaminated"] == 1
    assert all(
        words in wenmai("explain", workspace, first["id"]).out for words in ("as contaminated", "task/dev.jsonl.gz:1")
    )

    write_task(task, "dev.jsonl.gz", [{"text": second["text"][-40:], "label": "0"}])
    corpus(workspace)
    assert [r["id"] for r in wenmai("docs", workspace, "--all").records if r["reason"] == "contaminated"] == [
        second["id"]
    ]


@pytest.mark.parametrize(
    ("name", "rows", "words"),
    [
        ("dev.jsonl.gz", [], "is empty"),
        ("dev.jsonl.gz", [{"text": "好", "label": "1"}], "is empty"),
        ("dev.jsonl.gz", ["text"], "not a JSON object"),
        ("train.jsonl.gz", [{"text": QUESTION}], "no `dev` or `test` file"),
        ("dev.xlsx", [], "neither JSON Lines nor"),
    ],
)
def test_a_set_with_no_examples_is_an_error(sample, tmp_path, name, rows, words):
    task = write_task(tmp_path / "task", name, rows)
    result = wenmai(
        "corpus", sample / "crawl", "--out", tmp_path / "w", "--until", "dedup", "--set", f"decontaminate.tasks={task}"
    )
    assert (result.status, words in result.err) == (2, True), result.err
    assert not (tmp_path / "w").exists()


@pytest.mark.parametrize("layout", ["{}", "[\n{}\n]"])
def test_a_set_of_one_question_with_its_answers(tmp_path, layout):
    row = {"context": "岷江。", "question": QUESTION, "answers": [{"text": "岷江", "start": 0}]}
    (tmp_path / "dev.json").write_text(layout.format(json.dumps(row)))
    assert index_of([str(tmp_path)])(pa.table({"title": [QUESTION], "text": [""]}))["overlap"] == [1]
