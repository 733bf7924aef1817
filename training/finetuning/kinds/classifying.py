"""One label for a text, or for a pair of texts."""

from collections.abc import Sequence
from typing import Any

import transformers
from sklearn.metrics import accuracy_score, f1_score

from pipeline.tasks.example import Example
from training.finetuning.batches import Feature, features_of, outputs

METRIC = "accuracy"


def head(config: Any) -> Any:
    return transformers.AutoModelForSequenceClassification


def labels(train: list[Example]) -> list[str]:
    return sorted({example.gold for example in train})


def features(examples: list[Example], tokenizer: Any, config: Any) -> list[Feature]:
    inputs = inputs_of(examples, tokenizer)
    return [given | {"labels": config.label2id[e.gold]} for given, e in zip(inputs, examples, strict=True)]


def predict(model: Any, tokenizer: Any, examples: list[Example]) -> list[dict[str, Any]]:
    rows = outputs(model, inputs_of(examples, tokenizer), lambda batch: model(**batch).logits.float().softmax(-1))
    return [
        {"label": model.config.id2label[int(row.argmax())], "probability": round(float(row.max()), 4)} for row in rows
    ]


def scores(examples: list[Example], predictions: list[dict[str, Any]]) -> dict[str, float]:
    both = [example.gold for example in examples], [prediction["label"] for prediction in predictions]
    return {"accuracy": accuracy_score(*both), "macro_f1": f1_score(*both, average="macro", zero_division=0)}


def texts_of(examples: Sequence[Example]) -> list[Any]:
    return [e.text if e.second is None else (e.text, e.second) for e in examples]


def inputs_of(examples: Sequence[Example], tokenizer: Any) -> list[Feature]:
    return features_of(tokenizer(texts_of(examples), truncation=True), tokenizer)
