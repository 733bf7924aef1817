import json
import random

import pytest
import torch
import transformers
from safetensors.torch import load_file
from seqeval.metrics import f1_score

from pipeline.tasks.example import Answer, Entity, Example
from tests.command import wenmai
from tests.finetuning.made_up import BAD, GOOD, MODELS, finetuned, settings
from training.finetuning import fitting
from training.finetuning.kinds import answering, generating, tagging

KINDS = ("classification", "pairs", "tagging", "answering", "generation")
QUICK = {("bert", "pairs"), ("bert", "tagging"), ("bert", "answering"), ("t5", "classification"), ("t5", "generation")}
QUICK |= {("deepnorm", "tagging"), ("gpt", "generation"), ("ernie3", "generation")}


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        pytest.param(name, kind, marks=[pytest.mark.slow] * ((name, kind) not in QUICK))
        for name in MODELS
        for kind in KINDS
        if (name, kind) != ("bert", "generation") and name != "deep"
    ],
)
def test_each_model_learns_each_kind_and_predicts_what_it_was_scored_on(model, task, tmp_path, name, kind):
    scores = finetuned(
        model(name),
        task(kind),
        tmp_path,
        *settings(400, learning_rate=0.001) if (name, kind) == ("ernie3", "generation") else settings(),
    )
    # T5 points at an answer from its decoder, which has not yet seen the token that it points at.
    enough = 0.6 if kind == "answering" and name in ("t5", "deepnorm") else 0.9
    assert (scores["kind"], scores["split"]) == (kind, "dev")
    assert scores["score"] == scores["metrics"][scores["metric"]] > enough
    scored = [json.loads(line)["prediction"] for line in (tmp_path / "predictions.jsonl").read_text().splitlines()]
    assert [row["prediction"] for row in wenmai("predict", tmp_path, task(kind) / "dev.jsonl").records] == scored
    assert (tmp_path / "hf/modeling_ernie3.py").exists() == (name == "ernie3")


def test_a_result_stands_and_is_never_overwritten_and_text_lines_are_predicted(model, task, tmp_path):
    call = "finetune", model("bert"), "--task", task("classification"), "--out", tmp_path / "out"
    first = finetuned(model("bert"), task("classification"), tmp_path / "out", *settings())
    assert "nothing to do" in wenmai(*call, *settings()).err
    other = wenmai(*call, *settings(seed=2))
    assert (other.status, json.loads((tmp_path / "out/scores.json").read_text())) == (2, first)
    assert wenmai(*call[:-1], model("bert"), *settings()).status == 2  # which has the model itself

    (tmp_path / "lines.txt").write_text("的好了\n\n在坏, 和\n", "utf-8")
    said = wenmai("predict", tmp_path / "out", tmp_path / "lines.txt").records
    assert [(row["text"], row["prediction"]["label"]) for row in said] == [("的好了", GOOD), ("在坏, 和", BAD)]
    classify = transformers.pipeline("text-classification", str(tmp_path / "out/hf"))
    assert classify("的好了")[0]["score"] == pytest.approx(said[0]["prediction"]["probability"], abs=1e-4)
    assert "rows of" in wenmai("predict", tmp_path / "out", task("pairs") / "dev.jsonl").err


def test_a_run_that_was_cut_short_goes_on_to_the_same_weights(model, task, tmp_path, monkeypatch):
    flags = *settings(20), "--set", "train.checkpoint_minutes=0"
    finetuned(model("bert"), task("pairs"), tmp_path / "whole", *flags)

    def interrupt(self, args, state, control, **others):
        if state.global_step == 15:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(fitting._Watch, "on_step_begin", interrupt)
        assert (
            "run the same command"
            in wenmai("finetune", model("bert"), "--task", task("pairs"), "--out", tmp_path / "cut", *flags).err
        )
    resumed = wenmai("finetune", model("bert"), "--task", task("pairs"), "--out", tmp_path / "cut", *flags)
    assert "going on from step 15" in resumed.err
    torch.testing.assert_close(*(load_file(tmp_path / name / "hf/model.safetensors") for name in ("whole", "cut")))
    assert sorted(path.name for path in (tmp_path / "cut").iterdir()) == [
        ".lock",
        "hf",
        "predictions.jsonl",
        "scores.json",
    ]


def test_tuning_a_tower_alone_leaves_the_backbone_bit_identical(model, task, tmp_path):
    assert finetuned(model("ernie3"), task("classification"), tmp_path, *settings(tower_only=True))["score"] > 0.9
    before, after = (load_file(folder / "hf/model.safetensors") for folder in (model("ernie3"), tmp_path))
    changed = {name.split(".")[1] for name in before.keys() & after.keys() if not before[name].equal(after[name])}
    assert changed == {"understanding"}


def test_evaluate_prints_one_table_with_the_spread_and_trains_nothing_twice(model, task, tmp_path):
    call = (
        "evaluate",
        model("bert"),
        model("gpt"),
        "--task",
        task("pairs"),
        "--seeds",
        2,
        "--untrained",
        "--out",
        tmp_path,
    )
    first = wenmai(*call, *settings(3))
    results = json.loads((tmp_path / "evaluation.json").read_text())
    assert list(results) == [model("bert").name, model("gpt").name, f"{model('bert').name}-untrained"]
    for name, by_task in results.items():
        one, other = (100 * run["score"] for run in by_task[task("pairs").name])
        (line,) = (line for line in first.out.splitlines() if line.startswith(f"{name} "))
        assert f"{(one + other) / 2:.1f} ± {abs(one - other) / 2**0.5:.1f}" in line
    again = wenmai(*call, *settings(3))
    assert (again.out, again.err.count("nothing to do")) == (first.out, 6)


@pytest.mark.parametrize(
    ("kind", "flags", "message"),
    [
        ("generation", [], "is an encoder, and cannot generate"),
        ("pairs", settings(tower_only=True), "needs a model with a backbone and towers"),
        ("pairs", settings(learning_rate=1e30), "Lower finetune.learning_rate"),
    ],
)
def test_what_cannot_work_gives_one_message(model, task, tmp_path, kind, flags, message):
    result = wenmai("finetune", model("bert"), "--task", task(kind), "--out", tmp_path, *flags)
    assert message in result.err.splitlines()[-1]
    assert not (tmp_path / "scores.json").exists()


def test_a_wrong_model_gives_one_message(model, task, tmp_path):
    for name, message in ((tmp_path, "is no model"), (tmp_path / "absent", "There is no folder")):
        assert message in wenmai("finetune", name, "--task", task("pairs"), "--out", tmp_path / "out").err
    assert "has no head for a task" in wenmai("predict", model("bert"), task("pairs") / "dev.jsonl").err


def test_entity_f1_is_seqevals():
    rng = random.Random(0)
    both = [
        [
            [Entity(at, at + rng.randint(1, 2), rng.choice("xy")) for at in rng.sample([0, 3, 6], rng.randint(0, 3))]
            for _ in range(50)
        ]
        for _ in range(2)
    ]

    def tags(entities):
        return [
            next((f"{'BI'[at > e.start]}-{e.type}" for e in entities if e.start <= at < e.end), "O") for at in range(9)
        ]

    found = tagging.scores(
        [Example("", None, own) for own in both[0]], [{"entities": [e._asdict() for e in own]} for own in both[1]]
    )
    assert 0 < found["entity_f1"] == pytest.approx(f1_score(*([tags(own) for own in side] for side in both)))


def test_text_metrics_count_characters_and_not_punctuation():
    examples = [Example("", "", (Answer("北京大学", 0), Answer("北大。", -1)))] * 2
    found = answering.scores(examples, [{"answer": "北大"}, {"answer": "北京"}])
    assert found == pytest.approx({"exact_match": 1 / 2, "f1": (1 + 2 / 3) / 2})
    found = generating.scores([Example("", None, "基于LSTM的分词")], [{"target": "分词基于lstm"}])
    assert (found["rouge_1"], found["rouge_2"], found["rouge_l"]) == pytest.approx((10 / 11, 6 / 9, 6 / 11))
