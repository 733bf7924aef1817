"""A module for each kind of task. Each has the same names:

`METRIC`, the score that counts; `head(config)`, the Auto class; `labels(train)`; `features(examples, tokenizer)`;
`predict(model, tokenizer, examples)`, a dictionary for each example; and `scores(examples, predictions)`.
"""

from types import ModuleType

from pipeline.tasks.example import Kind
from training.finetuning.kinds import answering, classifying, generating, tagging

KINDS: dict[Kind, ModuleType] = {
    "classification": classifying,
    "pairs": classifying,
    "tagging": tagging,
    "answering": answering,
    "generation": generating,
}
