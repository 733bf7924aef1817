"""The stretch of a passage that answers a question. A long passage is read in overlapping windows."""

from collections.abc import Iterator
from typing import Any

import torch
import transformers

from pipeline.tasks.example import Example
from training.finetuning.batches import Ask, Feature, features_of, logits
from training.finetuning.units import spaced

METRIC = "f1"
_LONGEST_ANSWER = 64  # tokens


def head(config: Any) -> Any:
    return transformers.AutoModelForQuestionAnswering


def labels(train: list[Example]) -> list[str]:
    return []


def features(examples: list[Example], tokenizer: Any, config: Any) -> list[Feature]:
    """A window without the whole answer points at its first token."""
    found = []
    for index, feature, first, spans in _windows(examples, tokenizer):
        answer = next((answer for answer in examples[index].gold if answer.start >= 0), None)
        if answer and spans:
            start, end = answer.start, answer.start + len(answer.text.rstrip())
            inside = [first + at for at, span in enumerate(spans) if span[1] > start and span[0] < end]
            tokens = inside if inside and spans[0][0] <= start and end <= spans[-1][1] else [0]
            found.append(feature | {"start_positions": tokens[0], "end_positions": tokens[-1]})
    return found


def inputs_of(examples: list[Example], tokenizer: Any) -> list[Feature]:
    return [window[1] for window in _windows(examples, tokenizer)]


def predict(model: Any, tokenizer: Any, examples: list[Example], ask: Ask = logits) -> list[dict[str, Any]]:
    windows = [window for window in _windows(examples, tokenizer) if window[3]]
    best = [(-torch.inf, 0, 0)] * len(examples)
    for (index, _, first, spans), row in zip(windows, ask(model, [w[1] for w in windows]), strict=True):
        starts, ends = torch.tensor(row[first : first + len(spans)]).T
        allowed = torch.ones(len(spans), len(spans), dtype=torch.bool).triu().tril(_LONGEST_ANSWER)
        score, at = (starts[:, None] + ends).where(allowed, -torch.inf).flatten().max(0)
        start, end = divmod(int(at), len(spans))
        best[index] = max(best[index], (float(score), spans[start][0], spans[end][1]))
    return [{"answer": (e.second or "")[a:b], "start": a} for e, (_, a, b) in zip(examples, best, strict=True)]


def scores(examples: list[Example], predictions: list[dict[str, Any]]) -> dict[str, float]:
    from torchmetrics.functional.text import squad

    found = squad(
        [{"id": str(i), "prediction_text": spaced(row["answer"])} for i, row in enumerate(predictions)],
        [{"id": str(i), "answers": {"text": [spaced(a.text) for a in e.gold]}} for i, e in enumerate(examples)],
    )
    return {name: float(found[name]) / 100 for name in ("f1", "exact_match")}


def _windows(examples: list[Example], tokenizer: Any) -> Iterator[tuple[int, Feature, int, list[tuple[int, int]]]]:
    """Each with its example's index, the passage's first token in it, and the characters of the passage's tokens."""
    quarter = tokenizer.model_max_length // 4
    questions = tokenizer([e.text for e in examples], add_special_tokens=False, truncation=True, max_length=quarter)
    pairs = [
        (example.text[: max((end for _, end in question.offsets), default=0)], example.second)
        for example, question in zip(examples, questions.encodings, strict=True)
    ]
    encoded = tokenizer(pairs, truncation="only_second", stride=quarter, return_overflowing_tokens=True)
    for index, feature, window in zip(
        encoded["overflow_to_sample_mapping"], features_of(encoded, tokenizer), encoded.encodings, strict=True
    ):
        sides = window.sequence_ids
        first = sides.index(1) if 1 in sides else 0
        yield index, feature, first, window.offsets[first : first + sides.count(1)]
