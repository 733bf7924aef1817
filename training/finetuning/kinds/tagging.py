"""Entities, as a BIO tag on each token. A text that is longer than the model takes is read in overlapping windows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import transformers
from scipy.special import log_softmax
from sklearn.metrics import precision_recall_fscore_support

from pipeline.tasks.example import Entity, Example
from training.finetuning.batches import IGNORED, Ask, Feature, features_of, logits

METRIC = "entity_f1"
Span = tuple[int, int]


def head(config: Any) -> Any:
    return transformers.AutoModelForTokenClassification


def labels(train: list[Example]) -> list[str]:
    types = sorted({entity.type for example in train for entity in example.gold})
    return ["O", *(f"{place}-{kind}" for kind in types for place in "BI")]


def features(examples: list[Example], tokenizer: Any, config: Any) -> list[Feature]:
    found = []
    for index, feature, spans in _windows(examples, tokenizer):
        # Of entities that overlap, the longest is learnt.
        entities = sorted(examples[index].gold, key=lambda entity: entity.end - entity.start)
        owners = {at: entity for entity in entities for at in range(entity.start, entity.end)}
        tags, last = [], None
        for span in spans:
            entity = span and owners.get(span[1] - 1)
            begins = entity and span and entity != last and span[0] <= entity.start
            tags.append(
                config.label2id[f"{'B' if begins else 'I'}-{entity.type}" if entity else "O"] if span else IGNORED
            )
            last = entity
        found.append(feature | {"labels": tags})
    return found


def inputs_of(examples: list[Example], tokenizer: Any) -> list[Feature]:
    return [window[1] for window in _windows(examples, tokenizer)]


def predict(model: Any, tokenizer: Any, examples: list[Example], ask: Ask = logits) -> list[dict[str, Any]]:
    windows = list(_windows(examples, tokenizer))
    rows = ask(model, [window[1] for window in windows])
    # A token is judged in the window that has it furthest from an edge.
    best: list[dict[Span, tuple[int, np.ndarray]]] = [{} for _ in examples]
    for (index, _, spans), row in zip(windows, rows, strict=True):
        for at, (span, scored) in enumerate(zip(spans, log_softmax(row, -1), strict=True)):
            margin = min(at, len(spans) - at)
            if span and span not in spans[max(at - 1, 0) : at] and margin > best[index].get(span, (-1,))[0]:
                best[index][span] = margin, scored
    tags = [model.config.id2label[i] for i in range(model.config.num_labels)]
    follows = np.array([[not b.startswith("I-") or a[2:] == b[2:] for b in tags] for a in ["O", *tags]])
    moves = np.where(follows, 0, -np.inf)
    predictions = []
    for example, tokens in zip(examples, best, strict=True):
        spans_in_order = sorted(tokens)
        path = _likeliest([tokens[span][1] for span in spans_in_order], moves)
        entities = _entities(spans_in_order, [tags[i] for i in path])
        predictions.append({"entities": [e._asdict() | {"text": example.text[e.start : e.end]} for e in entities]})
    return predictions


def scores(examples: list[Example], predictions: list[dict[str, Any]]) -> dict[str, float]:
    """An entity counts only with both its ends and its type, as in CoNLL."""
    gold = {(i, *entity) for i, example in enumerate(examples) for entity in example.gold}
    found = {(i, e["start"], e["end"], e["type"]) for i, row in enumerate(predictions) for e in row["entities"]}
    every = list(gold | found) or [()]
    both = [entity in gold for entity in every], [entity in found for entity in every]
    precision, recall, f1, _ = precision_recall_fscore_support(*both, average="binary", zero_division=0)
    return {"entity_f1": f1, "precision": precision, "recall": recall}


def _windows(examples: list[Example], tokenizer: Any) -> Iterator[tuple[int, Feature, list[Span | None]]]:
    """Each with its example's index, and with the characters of each token that is not special."""
    encoded = tokenizer(
        [example.text for example in examples],
        truncation=True,
        stride=tokenizer.model_max_length // 4,
        return_overflowing_tokens=True,
    )
    for index, feature, window in zip(
        encoded["overflow_to_sample_mapping"], features_of(encoded, tokenizer), encoded.encodings, strict=True
    ):
        pairs = zip(window.offsets, window.sequence_ids, strict=True)
        yield index, feature, [span if side == 0 and span[0] < span[1] else None for span, side in pairs]


def _likeliest(rows: list[np.ndarray], moves: np.ndarray) -> list[int]:
    """Viterbi, over the paths on which no entity goes on that has not begun. `moves[0]` is from the start."""
    if not rows:
        return []
    greedy = np.argmax(rows, 1)
    if not moves[np.append(0, greedy[:-1] + 1), greedy].any():
        return greedy.tolist()
    total, before = moves[0] + rows[0], []
    for row in rows[1:]:
        ways = total[:, None] + moves[1:]
        before.append(ways.argmax(0))
        total = ways.max(0) + row
    path = [int(total.argmax())]
    for choices in reversed(before):
        path.append(int(choices[path[-1]]))
    return path[::-1]


def _entities(spans: list[Span], tags: list[str]) -> list[Entity]:
    entities: list[Entity] = []
    for (start, end), tag in zip(spans, tags, strict=True):
        if tag.startswith("I-"):
            entities[-1] = entities[-1]._replace(end=end)
        elif tag != "O":
            entities.append(Entity(start, end, tag.removeprefix("B-")))
    return entities
