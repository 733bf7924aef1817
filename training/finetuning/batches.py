"""Features as padded tensors, and a model's outputs for them."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from pipeline.progress import bar
from training.finetuning.grouping import groups

IGNORED = -100  # the label that transformers' losses pass over
_TOKENS_AT_ONCE = {"cpu": 2048, "cuda": 32768}

Feature = dict[str, Any]
Ask = Callable[[Any, list[Feature]], Sequence[np.ndarray]]  # what `logits` does, or a stand-in for it


def features_of(encoded: Any, tokenizer: Any) -> list[Feature]:
    """What the model takes of a tokenizer's output, by sequence."""
    names = [name for name in tokenizer.model_input_names if name in encoded]
    return [dict(zip(names, values, strict=True)) for values in zip(*(encoded[name] for name in names), strict=True)]


def padded(features: Sequence[Feature], pad: int, side: str = "right") -> dict[str, torch.Tensor]:
    batch = {}
    for name, first in features[0].items():
        values = [feature[name] for feature in features]
        if isinstance(first, list):
            filler = {"input_ids": pad, "labels": IGNORED}.get(name, 0)
            batch[name] = pad_sequence([torch.tensor(v, dtype=torch.long) for v in values], True, filler, side)
        elif isinstance(first, np.ndarray):
            whole = np.zeros((len(values), *np.max([value.shape for value in values], 0)), first.dtype)
            for row, value in zip(whole, values, strict=True):
                row[tuple(map(slice, value.shape))] = value
            batch[name] = torch.from_numpy(whole)
        else:
            batch[name] = torch.tensor(values)
    return batch


def outputs(
    model: Any,
    features: Sequence[Feature],
    read: Callable[[dict[str, torch.Tensor]], Any],
    side: str = "right",
    label: str = "predict",
) -> list[Any]:
    """`read(batch)` has a row for each feature. Features of like length go together, so that little is padding."""
    found: list[Any] = [None] * len(features)
    model.eval()
    with (
        torch.inference_mode(),
        bar(label, len(features), even=False) if label else nullcontext(lambda *_: None) as update,
    ):
        done = 0
        for group in groups([len(feature["input_ids"]) for feature in features], _TOKENS_AT_ONCE[model.device.type]):
            batch = padded([features[i] for i in group], model.config.pad_token_id, side)
            rows = read({name: tensor.to(model.device) for name, tensor in batch.items()})
            for index, row in zip(group, rows.cpu() if isinstance(rows, torch.Tensor) else rows, strict=True):
                found[index] = row
            update(done := done + len(group), "")
    return found


def logits(model: Any, features: Sequence[Feature], label: str = "predict") -> list[np.ndarray]:
    """Of each feature's labels, or for each of its tokens, those of its tags or of an answer's start and end."""

    def read(batch: dict[str, torch.Tensor]) -> list[np.ndarray]:
        said = model(**batch)
        return unpadded(
            said.logits if "logits" in said else torch.stack([said.start_logits, said.end_logits], 2), batch
        )

    return outputs(model, features, read, label=label)


def unpadded(logits: torch.Tensor, batch: dict[str, torch.Tensor]) -> list[np.ndarray]:
    rows, lengths = logits.float().cpu().numpy(), batch["attention_mask"].sum(1).tolist()
    return [row[:length] if row.ndim > 1 else row for row, length in zip(rows, lengths, strict=True)]
