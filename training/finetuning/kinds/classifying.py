"""One label for a text, or for a pair of texts."""

from collections.abc import Sequence
from typing import Any

import transformers
from scipy.special import softmax
from sklearn.metrics import accuracy_score, f1_score

from pipeline.tasks.example import Example
from training.finetuning.batches import Ask, Feature, features_of, logits

METRIC = "accuracy"


def head(config: Any) -> Any:
    return transformers.AutoModelForSequenceClassification


def labels(train: list[Example]) -> list[str]:
    return sorted({example.gold for example in train})


def features(examples: list[Example], tokenizer: Any, config: Any) -> list[Feature]:
    inputs = inputs_of(examples, tokenizer)
    return [given | {"labels": config.label2id[e.gold]} for given, e in zip(inputs, examples, strict=True)]


def predict(model: Any, tokenizer: Any, examples: list[Example], ask: Ask = logits) -> list[dict[str, Any]]:
    rows = softmax(ask(model, inputs_of(examples, tokenizer)), -1)
    return [
        {"label": model.config.id2label[int(row.argmax())], "probability": round(float(row.max()), 4)} for row in rows
    ]


def scores(examples: list[Example], predictions: list[dict[str, Any]]) -> dict[str, float]:
    both = [example.gold for example in examples], [prediction["label"] for prediction in predictions]
    return {"accuracy": accuracy_score(*both), "macro_f1": f1_score(*both, average="macro", zero_division=0)}


def inputs_of(examples: Sequence[Example], tokenizer: Any) -> list[Feature]:
    texts = [e.text if e.second is None else (e.text, e.second) for e in examples]
    return features_of(tokenizer(texts, truncation=True), tokenizer)
