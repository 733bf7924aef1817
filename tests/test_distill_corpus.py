"""From the demo's T5 to a small encoder, with the release's text for the general phase."""

import json

from pipeline.tasks.example import Example
from tests.command import wenmai
from tests.finetuning.made_up import finetuned, settings, task
from training.distillation.general import General

__all__ = ["task"]


def test_general_examples_are_the_releases_text_in_the_tasks_shape(demo):
    texts = [record["text"] for record in wenmai("docs", demo).records]
    examples = General.at(str(demo)).examples([Example("长" * 30, "短" * 6, "1")], 100)
    assert len(examples) == 100
    assert all(e.gold is None and len(e.text) >= 21 and len(e.second) <= 20 for e in examples)
    assert all(any(e.second[:4] in text.replace("\n", "") for text in texts) for e in examples)


def test_a_pretrained_t5_is_finetuned_and_teaches_an_encoder_in_both_phases(demo, task, tmp_path):
    finetuned(demo / "runs/t5-demo", task("classification"), tmp_path / "teacher", *settings(30, learning_rate=0.001))
    flags = "--method", "kd", "--corpus", demo, "--keep", 0.1, "--set", "distill.general_examples=200"
    result = wenmai(
        "distill",
        tmp_path / "teacher",
        "--task",
        task("classification"),
        "--out",
        tmp_path / "student",
        *flags,
        *settings(80, learning_rate=0.002),
    )
    assert "-general: " in result.err
    scores = json.loads((tmp_path / "student/scores.json").read_text())
    assert (scores["examples"]["general"], scores["score"]) == (200, 1)
