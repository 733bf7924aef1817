import json
from functools import cache

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

from pipeline.tasks.reading import read_task
from tests.command import snapshot, wenmai
from tests.finetuning.made_up import BAD, GOOD, finetuned, settings
from training.distillation import latency
from training.distillation.serving import Served
from training.distillation.teacher import Teacher
from training.finetuning import fitting
from training.finetuning.kinds import metrics_of


@pytest.fixture(autouse=True)
def few_timings(monkeypatch):
    monkeypatch.setattr(latency, "_MOST", 5)


@pytest.fixture(scope="module")
def teacher(model, task, tmp_path_factory):
    @cache
    def make(name="deep", kind="pairs"):
        scores = finetuned(
            model(name), task(kind), out := tmp_path_factory.mktemp("teacher"), *settings(100, learning_rate=0.003)
        )
        assert scores["score"] == 1
        return out

    return make


@pytest.fixture
def distil(teacher, task, tmp_path):
    def call(method, *flags, out="out", by="deep", steps=60, kind="pairs"):
        given = "--method", method, "--task", task(kind), "--out", tmp_path / out
        return wenmai("distill", teacher(by, kind), *given, *settings(steps, learning_rate=0.003), *flags)

    return call


def scores_of(result, out):
    assert result.status == 0, result.err
    return json.loads((out / "scores.json").read_text())


def assert_exports_agree(out, task, scores):
    """The folder's own code, with nothing of Wenmai's, against the ONNX file."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(out / "hf", trust_remote_code=True)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(out / "hf", trust_remote_code=True)
    examples = read_task(task).scored
    texts = [example[:2] for example in examples]
    logits = model(**tokenizer(texts, padding=True, return_tensors="pt")).logits.detach()
    served = Served(out / "onnx", tokenizer.backend_tokenizer, 32, "fp32", 1)
    np.testing.assert_allclose(served.logits([tokenizer(*own) for own in texts]), logits, atol=1e-4)
    right = [
        model.config.id2label[i] == example.gold for i, example in zip(logits.argmax(1).tolist(), examples, strict=True)
    ]
    assert (scores["score"], scores["parameters"]) == (pytest.approx(np.mean(right)), model.num_parameters())
    return model


@pytest.mark.parametrize("method", ["kd", "prune", "autodisc", "multi-teacher"])
def test_each_method_gives_a_student_of_the_size_in_every_form(distil, task, tmp_path, method):
    result = distil(method, "--keep", 0.15)
    scores = scores_of(result, tmp_path / "out")
    assert 0.12 < scores["kept"] <= 0.15
    rows = [(row["model"], row.get("precision")) for row in scores["models"]]
    assert rows == [
        ("teacher", "fp32, timed in int8"),
        ("student", "fp32"),
        ("student", "int8"),
        ("student", "int4"),
        ("TF-IDF", None),
    ]
    assert all(row["metrics"]["accuracy"] > 0.9 for row in scores["models"])
    model = assert_exports_agree(tmp_path / "out", task("pairs"), scores)
    assert model.config.model_type == ("slim_bert" if method in ("prune", "autodisc") else "bert")
    assert ["TF-IDF" in text for text in (result.out, (tmp_path / "out/report.html").read_text())] == [True, True]
    if method == "autodisc":
        assert list(scores["assistants"][0]["held_out"]) == ["0.5", "0.4", "0.3", "0.2"]
    if method == "multi-teacher":
        assert [round(own["size"] / scores["models"][0]["size"], 1) for own in scores["assistants"]] == [0.5, 0.2]


@pytest.mark.parametrize(("kind", "method"), [("tagging", "prune"), ("answering", "multi-teacher")])
def test_a_tagger_or_a_reader_is_distilled_and_scored_on_texts_longer_than_it_takes(
    distil, task, tmp_path, kind, method
):
    scores = scores_of(distil(method, "--keep", 0.3, kind=kind, steps=100), out := tmp_path / "out")
    assert [row["metrics"][scores["metric"]] > 0.9 for row in scores["models"]] == [True] * 4
    said = [row["prediction"] for row in wenmai("predict", out, task(kind) / "dev.jsonl").records]
    assert metrics_of(kind, read_task(task(kind)).scored, said) == scores["models"][1]["metrics"]


@pytest.mark.parametrize("interaction", [False, True])
def test_virts_cached_and_fresh_encodings_score_identically(distil, task, tmp_path, interaction):
    scores = scores_of(
        distil("virt", "--keep", 0.5, "--set", f"distill.interaction={interaction}"), out := tmp_path / "out"
    )
    assert scores["score"] > 0.9
    assert scores["models"][1]["model"] == "teacher's shape, cached"
    assert_exports_agree(out, task("pairs"), scores)

    queries, documents = ["的了", "在和是有一"], [f"{BAD}的", f"{GOOD}了在和", f"{BAD}一不", f"{GOOD}有"]
    for name, lines in {
        "queries.txt": queries,
        "documents.txt": documents,
        "pairs.csv": ["query,title", *(f"{q},{d}" for q in queries for d in documents)],
    }.items():
        (tmp_path / name).write_text("\n".join(lines), "utf-8")
    call = "rank", out, tmp_path / "queries.txt", "--cache", tmp_path / "cache", "--top", 3
    assert "Give --label" in wenmai(*call).err
    assert "has no documents yet" in wenmai(*call, "--label", GOOD).err
    first, stored = (
        wenmai(*call, "--label", GOOD, "--documents", tmp_path / "documents.txt").records,
        snapshot(tmp_path / "cache"),
    )
    assert (wenmai(*call, "--label", GOOD).records, snapshot(tmp_path / "cache")) == (first, stored)
    fresh = {
        (row["query"], row["title"]): row["prediction"]
        for row in wenmai("predict", out, tmp_path / "pairs.csv").records
    }
    for line in first:
        assert sorted(found["row"] for found in line["documents"][:2]) == [2, 4]
        for found in line["documents"]:
            said = fresh[line["query"], found["text"]]
            assert found["score"] == pytest.approx(
                said["probability"] if said["label"] == GOOD else 1 - said["probability"], abs=1e-4
            )


@pytest.mark.parametrize(("by", "student"), [("t5", "bert"), ("gpt", None)])
def test_a_t5_or_gpt_teaches_by_its_soft_labels_alone(distil, model, task, tmp_path, by, student):
    flags = ("--student", model(student)) if student else ("--keep", 0.8)
    scores = scores_of(
        distil("multi-teacher", *flags, "--set", "distill.soft_share=1", by=by, steps=150), tmp_path / "out"
    )
    assert scores["score"] > 0.9
    assert assert_exports_agree(tmp_path / "out", task("pairs"), scores).config.model_type == "bert"
    assert "needs the inside of a BERT" in distil("prune", out="other", by=by).err


def test_a_kill_loses_neither_what_the_teacher_said_nor_a_finished_assistant(distil, tmp_path, monkeypatch):
    flags, steps = ("--keep", 0.3, "--set", "train.checkpoint_minutes=0"), []
    whole = scores_of(distil("multi-teacher", *flags, out="whole", steps=10), tmp_path / "whole")

    def count(self, args, state, control, **others):
        steps.append(state.global_step)
        if len(steps) == 15:
            raise KeyboardInterrupt

    monkeypatch.setattr(fitting._Watch, "on_step_begin", count)
    assert "run the same command" in distil("multi-teacher", *flags, steps=10).err
    said = snapshot(tmp_path / "out/said")
    resumed = scores_of(distil("multi-teacher", *flags, steps=10), tmp_path / "out")
    assert steps[15:] == [4, 5, 6, 7, 8, 9]
    assert said.items() <= snapshot(tmp_path / "out/said").items()
    assert resumed["assistants"] == whole["assistants"]
    torch.testing.assert_close(*(load_file(tmp_path / name / "hf/model.safetensors") for name in ("whole", "out")))

    monkeypatch.setattr(Teacher, "_ask", None)
    assert (
        distil("kd", "--keep", 0.3, "--set", f"distill.cache={tmp_path / 'out/said'}", out="third", steps=2).status == 0
    )


def test_a_budget_gives_the_best_held_out_of_those_that_fit_or_says_that_none_does(distil, tmp_path, monkeypatch):
    def by_size(served, inputs_of, examples, candidates):
        path = served.files["model"]
        return candidates * path.with_name("model.onnx").stat().st_size / (1e5 if "int" in path.name else 4e4)

    monkeypatch.setattr(latency, "of_served", by_size)
    scores = scores_of(distil("kd", "--budget-ms", 12, "--candidates", 10, steps=8), tmp_path / "out")
    students = [row for row in scores["models"] if row["model"] == "student"]
    (best,) = (row for row in students if row.get("chosen"))
    assert len({row["size"] for row in students}) == 2
    assert best["p95_ms"] <= 12 < max(row["p95_ms"] for row in students)
    assert best["held_out"] == max(row["held_out"] for row in students if row["p95_ms"] <= 12)
    assert (scores["score"], scores["precision"]) == (best["metrics"]["accuracy"], best["precision"])
    refused = distil("kd", "--budget-ms", 0.01, out="other")
    assert (refused.status, "No student of the method kd answers" in refused.err) == (1, True)


def test_what_cannot_work_is_refused_before_training(distil, teacher, model, task, tmp_path):
    (other := tmp_path / "other").mkdir()
    for name in ("train.jsonl", "dev.jsonl"):
        (other / name).write_text((task("pairs") / name).read_text().replace('"label": "', '"label": "x'))
    for flags, message in {
        ("distil",): "Input should be 'kd', 'prune'",
        ("kd", "--keep", 0.1, "--budget-ms", 40): "not both",
        ("kd", "--keep", 0.0001): "No student can be as small",
        ("prune", "--student", model("bert")): "takes no other",
        ("kd", "--student", model("t5")): "no BERT or ERNIE",
        ("kd", "--task", other): "has the labels",
        ("kd", "--task", task("tagging")): "has a head for pairs, not for tagging",
        ("kd", "--task", task("generation")): "cannot generate",
        ("virt", "--task", task("classification")): "virt needs pairs",
        ("kd", "--corpus", tmp_path): "is not a workspace",
    }.items():
        result = distil(*flags)
        assert (result.status, message in result.err) == (2, True), result.err
    assert (
        "has no head for a task"
        in wenmai("distill", model("bert"), "--method", "kd", "--task", other, "--out", tmp_path).err
    )
    assert not list(tmp_path.rglob("*.safetensors"))
