"""Tiny models, and made-up tasks that they can only solve if labels and offsets line up."""

import json
import random
from functools import cache

import pytest
import torch
import transformers

from pipeline.tokens.vocabulary import write_tokenizer
from tests.command import wenmai
from training.export import classes
from training.export.shipped.modeling_deepnorm_t5 import DeepNormT5Config, DeepNormT5ForConditionalGeneration
from training.export.shipped.modeling_ernie3 import Ernie3Config, Ernie3ForPreTraining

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
DEEP = {"num_attention_heads": 4, "intermediate_size": 96, "num_hidden_layers": 4}
MODELS = {
    "bert": ("masked", transformers.BertForPreTraining, transformers.BertConfig, SHAPE),
    "deep": ("masked", transformers.BertForPreTraining, transformers.BertConfig, SHAPE | DEEP),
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
