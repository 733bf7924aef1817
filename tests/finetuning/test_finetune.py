"""Tiny models on made-up tasks, which they can only solve if labels and offsets line up."""

import json
import random
from functools import cache

import pytest
import torch
import transformers
from safetensors.torch import load_file
from seqeval.metrics import f1_score

from pipeline.tasks.example import Answer, Entity, Example
from pipeline.tokens.vocabulary import write_tokenizer
from tests.command import wenmai
from training.export import classes
from training.export.shipped.modeling_deepnorm_t5 import DeepNormT5Config, DeepNormT5ForConditionalGeneration
from training.export.shipped.modeling_ernie3 import Ernie3Config, Ernie3ForPreTraining
from training.finetuning import fitting
from training.finetuning.kinds import answering, generating, tagging

FILLER, GOOD, BAD, NAME = "的了在和是有一不", "好", "坏", "张𠮷三"  # the tokenizer spells 𠮷 in four bytes
SHAPE = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32, "num_hidden_layers": 1}
T5 = {
    "d_model": 32,
    "d_kv": 16,
    "num_heads": 2,
    "d_ff": 32,
    "num_layers": 1,
    "decoder_start_token_id": 0,
    "dropout_rate": 0.0,
}
TOWERS = {"tower_size": 32, "tower_heads": 2, "tower_intermediate_size": 32, "tower_layers": 1, "memory": 8}
MODELS = {
    "bert": ("masked", transformers.BertForPreTraining, transformers.BertConfig, SHAPE),
    "t5": ("closed", transformers.T5ForConditionalGeneration, transformers.T5Config, T5),
    "deepnorm": ("closed", DeepNormT5ForConditionalGeneration, DeepNormT5Config, T5 | {"encoder_alpha": 1.5}),
    "gpt": ("opened", transformers.LlamaForCausalLM, transformers.LlamaConfig, SHAPE),
    "ernie3": ("masked", Ernie3ForPreTraining, Ernie3Config, SHAPE | TOWERS),
}


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """For models this small, a second one only waits."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def row(kind, rng):
    def filler(most):
        return "".join(rng.choices(FILLER, k=rng.randint(1, most)))

    word, before = rng.choice([GOOD, BAD]), filler(45 if kind in ("tagging", "answering") else 6)
    text, span = before + NAME + filler(6), {"start": len(before), "end": len(before) + len(NAME)}
    return {
        "classification": {"text": before + word + filler(4), "label": word},
        "pairs": {"text_a": before, "text_b": word + filler(4), "label": word},
        "tagging": {"text": text, "entities": [span | {"type": "name"}]},
        "answering": {"context": text, "question": filler(20), "answers": [span | {"text": NAME}]},
        "generation": {"source": before + word, "target": word + "了"},
    }[kind]


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    @cache
    def make(kind):
        folder, rng = tmp_path_factory.mktemp(kind), random.Random(0)
        for split, count in (("train", 200), ("dev", 30)):
            (folder / f"{split}.jsonl").write_text("".join(json.dumps(row(kind, rng)) + "\n" for _ in range(count)))
        return folder

    return make


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    @cache
    def make(name):
        (manner, kind, config, shape), folder = MODELS[name], tmp_path_factory.mktemp(name)
        size = write_tokenizer(list(FILLER + GOOD + BAD + "张三"), folder / "hf", manner)
        torch.manual_seed(0)
        classes.save(kind(config(vocab_size=size, pad_token_id=0, eos_token_id=1, **shape)), folder / "hf")
        return folder

    return make


def settings(steps=60, **others):
    given = {"train.steps": steps, "finetune.batch": 16, "finetune.length": 32, "finetune.learning_rate": 0.01}
    given |= {f"finetune.{name}": value for name, value in others.items()}
    return [word for name, value in given.items() for word in ("--set", f"{name}={value}")]


def finetuned(model, task, out, *flags):
    result = wenmai("finetune", model, "--task", task, "--out", out, *flags)
    assert result.status == 0, result.err
    return json.loads((out / "scores.json").read_text())


KINDS = ("classification", "pairs", "tagging", "answering", "generation")
QUICK = {("bert", "pairs"), ("bert", "tagging"), ("bert", "answering"), ("t5", "classification"), ("t5", "generation")}
QUICK |= {("deepnorm", "tagging"), ("gpt", "generation"), ("ernie3", "generation")}


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        pytest.param(name, kind, marks=[pytest.mark.slow] * ((name, kind) not in QUICK))
        for name in MODELS
        for kind in KINDS
        if (name, kind) != ("bert", "generation")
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
