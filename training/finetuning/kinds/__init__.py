"""A module for each kind of task. Each has the same names:

`METRIC`, the score that counts; `head(config)`, the Auto class; `labels(train)`; `features(examples, tokenizer)`;
`predict(model, tokenizer, examples)`, a dictionary for each example; and `scores(examples, predictions)`.
All but generation have `inputs_of(examples, tokenizer)`, the features without labels, and can predict from the logits
that something else gives for a model.
"""

from types import ModuleType
from typing import Any

from pipeline.tasks.example import Example, Kind
from training.finetuning.kinds import answering, classifying, generating, tagging

KINDS: dict[Kind, ModuleType] = {
    "classification": classifying,
    "pairs": classifying,
    "tagging": tagging,
    "answering": answering,
    "generation": generating,
}


def metrics_of(kind: Kind, examples: list[Example], predictions: list[dict[str, Any]]) -> dict[str, float]:
    return {name: round(float(value), 6) for name, value in KINDS[kind].scores(examples, predictions).items()}
