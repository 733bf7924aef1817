"""What a fine-tuned model says of the rows of a file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pipeline.errors import UsageError
from pipeline.hub import located
from pipeline.settings.sections import Settings
from pipeline.tasks.reading import read_examples
from training.finetuning.kinds import KINDS
from training.finetuning.models import finetuned, own_kind

_ROWS_AT_ONCE = 4096


def predict(name: str, path: Path, settings: Settings) -> Iterator[dict[str, Any]]:
    """Each row as it is, with `prediction` added."""
    with located(name) as source:
        model, tokenizer, kind = finetuned(source, settings.finetune)
    given, rows, examples = read_examples(path, kind)
    # A classifier from elsewhere does not say whether it is for pairs.
    if given != kind and (own_kind(model.config) or KINDS[given] is not KINDS[kind]):
        raise UsageError(f"{name} is a model for {kind}, and the rows of {path} are for {given}.")
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        predictions = KINDS[kind].predict(model, tokenizer, examples[start : start + _ROWS_AT_ONCE])
        yield from (row | {"prediction": said} for row, said in zip(rows[start:], predictions, strict=False))
