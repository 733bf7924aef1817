"""A task gives the same examples however it was saved."""

import csv
import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.errors import UsageError
from pipeline.tasks.example import Answer, Entity, Example
from pipeline.tasks.reading import read_examples, read_task, read_texts

TEXTS = [
    "很好吃，下次再来",
    '他说"一般", 我觉得还行',
    "等了两个小时",
    "包装破了；汤洒了",
    "味道不错",
    "再也不点了",
    "份量足",
    "太咸了",
]
ROWS = [(text, str(number % 2)) for number, text in enumerate(TEXTS)]


def table(rows, separator=","):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows(rows)
    return file.getvalue()


def lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def task(folder, content, suffix="jsonl", names=("train", "dev")):
    for name in names:
        (folder / f"{name}.{suffix}").write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


SAVED = {
    "jsonl": ("jsonl", lines({"text": t, "label": label} for t, label in ROWS)),
    "numbers": ("json", json.dumps([{"text": t, "label": int(label)} for t, label in ROWS], indent=1)),
    "compressed": ("jsonl.gz", gzip.compress(lines({"text": t, "label": label} for t, label in ROWS).encode())),
    "tnews": ("json", lines({"label": label, "label_desc": "x", "sentence": t, "keywords": ""} for t, label in ROWS)),
    "excel": ("csv", ("\ufeff" + table([("Text ", "Label"), *ROWS, ("", "")])).encode()),
    "gbk": ("csv", table([("标签", "评论"), *(row[::-1] for row in ROWS)]).encode("gbk")),
    "utf-16": ("txt", table([("text", "label"), *ROWS], "\t").encode("utf-16")),
    "semicolons": ("csv", table([("评价数据",), ("text", "label"), *ROWS], ";")),
    "pandas": ("csv", table([("", "review", "label"), *((i, t, f"{label}.0") for i, (t, label) in enumerate(ROWS))])),
    "other names": ("csv", table([("留言", "好坏"), *ROWS])),
    "other keys": ("jsonl", lines({"n": i, "留言": t, "好坏": label} for i, (t, label) in enumerate(ROWS))),
    "typed": ("tsv", "".join(f"{t}\t{('０', '1.00E+00')[int(label)]}\n" for t, label in ROWS)),
    "no header": ("tsv", "".join(f"{label}\t{t}\n" for t, label in ROWS)),
}


@pytest.mark.parametrize(("suffix", "content"), SAVED.values(), ids=SAVED)
def test_classification(tmp_path, suffix, content):
    found = read_task(task(tmp_path, content, suffix))
    assert (found.kind, found.split, found.overlap()) == ("classification", "dev", len(ROWS))
    assert found.train == found.scored == [Example(text, None, label) for text, label in ROWS]


def test_parquet_and_a_tsv_whose_text_opens_a_quotation(tmp_path):
    pq.write_table(pa.table({"text": TEXTS, "label": [0, 1] * 4}), tmp_path / "train.parquet")
    (tmp_path / "test.tsv").write_text('label\ttext_a\n1\t"没有结尾\n0\t"有"结尾\n', "utf-8")
    found = read_task(tmp_path)
    assert (len(found.train), found.split) == (8, "test")
    assert [example.text for example in found.scored] == ['"没有结尾', '"有"结尾']


@pytest.mark.parametrize(
    ("row", "kind", "example"),
    [
        (
            {"sentence1": "甲", "sentence2": "乙", "label": "neutral", "label0": "x", "id": 0},
            "pairs",
            ("甲", "乙", "neutral"),
        ),
        ({"id": 1, "query": "甲", "title": "乙", "label": "2"}, "pairs", ("甲", "乙", "2")),
        ({"abst": "摘要", "keyword": ["甲", "乙"], "label": "1"}, "pairs", ("甲，乙", "摘要", "1")),
        (
            {
                "text": "小明说他来",
                "label": "true",
                "target": {"span1_index": 0, "span1_text": "小明", "span2_index": 3, "span2_text": "他"},
            },
            "classification",
            ("_小明_说[他]来", None, "true"),
        ),
        (
            {"text": "在北京", "label": {"address": {"北京": [[1, 2]]}}},
            "tagging",
            ("在北京", None, (Entity(1, 3, "address"),)),
        ),
        ({"text": "没有", "entities": []}, "tagging", ("没有", None, ())),
        (
            {
                "data": [
                    {
                        "paragraphs": [
                            {
                                "context": "他在北京",
                                "qas": [{"question": "哪", "answers": [{"text": "北京", "answer_start": 1}]}],
                            }
                        ]
                    }
                ]
            },
            "answering",
            ("哪", "他在北京", (Answer("北京", 2),)),
        ),
        ({"source": "长文", "target": "短"}, "generation", ("长文", None, "短")),
    ],
    ids=["ocnli", "qbqtc", "csl", "wsc", "cluener", "no entity", "cmrc", "generation"],
)
def test_clues_own_rows(tmp_path, row, kind, example):
    assert read_examples(task(tmp_path, lines([row])) / "train.jsonl")[::2] == (kind, [example])


@pytest.mark.parametrize(
    ("suffix", "separator", "tags"), [("txt", " ", "OBIBOB"), ("tsv", "\t", "OBESOS"), ("csv", ",", "OIIBOI")]
)
def test_a_tag_on_each_line_is_tagging_and_not_the_classes_of_characters(tmp_path, suffix, separator, tags):
    sentence = "".join(
        f"{one}{separator}{tag}{'-LOC' * (tag != 'O')}\r\n" for one, tag in zip("在北京沪,粤", tags, strict=True)
    )
    found = read_task(task(tmp_path, f"{sentence}\r\n" * 2, suffix))
    assert (
        found.train
        == [Example("在北京沪,粤", None, (Entity(1, 3, "LOC"), Entity(3, 4, "LOC"), Entity(5, 6, "LOC")))] * 2
    )


def test_lines_of_text_are_all_kept_whatever_they_say(tmp_path):
    texts = ["天气", "评论", '"没有结尾', "甲,乙"]
    (tmp_path / "queries.txt").write_text("\n".join(texts), "utf-8")
    assert read_texts(tmp_path / "queries.txt") == texts


def test_clues_undecided_rows_and_unlabelled_test_file_are_passed_over(tmp_path):
    rows = [{"sentence1": "甲", "sentence2": "乙", "label": label} for label in ("yes", "-", "no")]
    task(tmp_path, lines(rows), "json", ("train.10k", "test_public"))
    task(tmp_path, lines([{"sentence1": "甲", "sentence2": "乙"}]), "json", ("test", "labels"))
    assert [example.gold for example in read_task(tmp_path).scored] == ["yes", "no"]
    task(tmp_path, lines(rows), "json", ("train.50k",))
    with pytest.raises(UsageError, match=r"several `train` files: train\.10k\.json, train\.50k\.json"):
        read_task(tmp_path)


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        ("jsonl", "", "has no rows"),
        ("csv", "text,label\n", "has no rows"),
        ("xlsx", "PK", "Save it as one of them"),
        ("jsonl.gz", "plain", "is damaged"),
        ("jsonl", '{"text": "甲", "label": 0}\n{"text": "乙"\n', "Line 2 of"),
        ("jsonl", '{"text": "甲", "label": 0}\n{"text": "乙"}\n', "Row 2 of .* has no label"),
        ("jsonl", '{"text": "甲", "label": 0}\n{"label": 1}\n', "Row 2 of .* is not shaped"),
        ("jsonl", '{"text": "甲", "label": [0, 1]}\n', "only one label"),
        ("jsonl", '{"text": "甲", "entities": [{"start": 0, "end": 2, "type": "x"}]}\n', "runs from 0 to 2"),
        ("jsonl", '{"turns": ["甲"], "topic": "乙"}\n', "Cannot tell what task .* turns, topic"),
        ("csv", "text,label\n甲,0\n乙,丙,1\n", "Row 2 of .* has 3 cells"),
        ("csv", 'text,label\n"甲,0\n乙,1\n', "quotation mark"),
        ("csv", "text,label\n甲,0\n乙,#N/A\n丙,1\n", "Row 2 of .* has no label"),
        ("csv", "text,label\n甲,\n", "The field `label` of .* is empty"),
        ("csv", "text,label\n甲,0\n乙,0\n", "at least two different labels"),
        ("csv", table([("text", "label"), *((f"第{n}", n / 7) for n in range(50))]), "so they are no classes"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused_with_its_cause(tmp_path, suffix, content, message):
    with pytest.raises(UsageError, match=message):
        read_task(task(tmp_path, content, suffix))


@pytest.mark.parametrize(
    ("name", "kind", "train", "scored", "overlap"),
    [
        ("ocnli", "pairs", 9985, 2950, 0),
        ("chnsenticorp", "classification", 9600, 1200, 338),
        ("msra_ner", "tagging", 15000, 4631, 0),
        ("cmrc2018", "answering", 3000, 3219, 0),
        ("csl_title", "generation", 3000, 500, 0),
    ],
)
def test_the_real_tasks(shared, name, kind, train, scored, overlap):
    found = read_task(shared / "tasks" / name)
    assert (found.kind, len(found.train), len(found.scored), found.overlap()) == (kind, train, scored, overlap)
