"""Turns rows into examples, and a folder into a task."""

import random
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from pipeline.errors import UsageError
from pipeline.progress import log
from pipeline.tasks.example import ONE_LABEL, Answer, Entity, Example, Kind
from pipeline.tasks.fields import Fields, fields_of
from pipeline.tasks.files import file_of
from pipeline.tasks.rows import Row, read_rows

_UNDECIDED = "-"  # the label of OCNLI's and CMNLI's rows that their annotators did not agree on
_NUMBER = re.compile(r"-?\d{1,9}(\.0+)?([eE][-+]?\d\d?)?")
_NO_LABEL = re.compile(r"|nan|#?n/a|#[a-z/0]+[!?]", re.IGNORECASE)


@dataclass(frozen=True)
class Task:
    name: str
    kind: Kind
    train: list[Example]
    split: str  # the one that is scored
    scored: list[Example]

    def overlap(self) -> int:
        """How many of the scored examples are also trained on."""
        seen = {example[:2] for example in self.train}
        return sum(example[:2] in seen for example in self.scored)


def read_task(folder: Path) -> Task:
    if not folder.is_dir():
        raise UsageError(f"A task is a folder with `train` and `dev` or `test` files, and {folder} is no folder.")
    split = "dev" if file_of(folder, "dev") else "test"
    first, second = file_of(folder, "train"), file_of(folder, split)
    if not first or not second:
        raise UsageError(f"The task {folder} has no {'`dev` or `test`' if first else '`train`'} file.")
    kind, train = _labelled(first)
    other, scored = _labelled(second, kind)
    if other != kind:
        raise UsageError(f"{first} is for {kind}, and {second} for {other}.")
    if kind in ONE_LABEL:
        _check_labels(Counter(e.gold for e in train), {e.gold for e in scored}, first, second)
    return Task(folder.resolve().name, kind, train, split, scored)


def read_examples(path: Path, kind: Kind | None = None) -> tuple[Kind, list[Row], list[Example]]:
    rows = read_rows(path)
    fields = fields_of(rows, str(path), kind)
    if kind is None:
        header = ", below a header" * fields.skips_first
        log.info("%s: %s from the fields %s%s", path.name, fields.kind, [*fields.inputs, fields.gold], header)
    rows, examples = rows[fields.skips_first :], []
    for number, row in enumerate(rows, 1):
        try:
            examples.append(_example(row, fields))
        except KeyError, TypeError, AttributeError:
            raise UsageError(f"Row {number} of {path} is not shaped as a row for {fields.kind} is.") from None
        except ValueError as error:
            raise UsageError(f"Row {number} of {path}: {error}.") from None
    return fields.kind, rows, examples


def read_texts(path: Path) -> list[str]:
    """One from each row."""
    kind, _, examples = read_examples(path, "classification")
    if kind != "classification":
        raise UsageError(f"{path} has to have one text in a row, and has rows for {kind}.")
    return [example.text for example in examples]


def sample(examples: list[Example], most: int) -> list[Example]:
    """Always the same ones, in a mixed order. 0 takes all."""
    return random.Random(0).sample(examples, min(most, len(examples))) if most else examples


def _labelled(path: Path, kind: Kind | None = None) -> tuple[Kind, list[Example]]:
    kind, _, examples = read_examples(path, kind)
    missing = [number for number, example in enumerate(examples, 1) if example.gold is None]
    if len(missing) == len(examples):
        raise UsageError(f"{path} has no labels or answers.")
    if missing:
        raise UsageError(f"Row {missing[0]} of {path} has no label or answer. Rows without one: {len(missing):,}.")
    decided = [example for example in examples if kind != "pairs" or example.gold != _UNDECIDED]
    if len(decided) < len(examples):
        log.info("%s: leaving out the %d rows whose label is `-`", path.name, len(examples) - len(decided))
    return kind, decided


def _check_labels(trained: Counter[str], scored: set[str], first: Path, second: Path) -> None:
    rows = trained.total()
    if len(trained) < 2:
        raise UsageError(f"{first} needs at least two different labels.")
    if len(trained) > max(rows / 2, 20):
        raise UsageError(f"{first} has {len(trained):,} different labels in {rows:,} rows, so they are no classes.")
    if once := [label for label, count in trained.items() if count == 1]:
        log.warning("%s has labels on only one row, which may be slips: %s", first, once[:10])
    if unknown := sorted(scored - trained.keys()):
        if len(unknown) == len(scored):
            raise UsageError(f"{second} has none of the labels of {first}: {unknown[0]!r} against {min(trained)!r}.")
        log.warning("%s has labels that are never trained on, which count as misses: %s", second, unknown[:10])


def _example(row: Row, fields: Fields) -> Example:
    text, second = (*(_text(row[name]) for name in fields.inputs), None)[:2]
    assert text is not None
    gold = row.get(fields.gold or "")
    if fields.kind == "classification" and isinstance(row.get("target"), dict):
        text = _with_mentions(text, row["target"])
    if gold is None or (gold == "" and fields.kind != "tagging"):
        return Example(text, second)
    if fields.kind == "tagging":
        return Example(text, None, _entities(text, gold))
    if fields.kind == "answering":
        return Example(text, second, _answers(second or "", gold, row))
    return Example(text, second, _text(gold) if fields.kind == "generation" else _label(gold))


def _text(value: Any) -> str:
    """A list is one of keywords."""
    if isinstance(value, dict) or value is None:
        raise ValueError("a text is missing")
    return "，".join(value) if isinstance(value, list) else str(value)


def _label(value: Any) -> str | None:
    """A spreadsheet may have saved 1 as 1.0, true as TRUE, and nothing as NaN."""
    if isinstance(value, list | dict):
        raise ValueError("an example can have only one label")
    label = str(value).strip()
    if _NO_LABEL.fullmatch(label):
        return None
    if _NUMBER.fullmatch(label) and float(label).is_integer() and not (label.isascii() and label.isdigit()):
        return str(int(float(label)))
    return label.lower() if label.lower() in ("true", "false") else label


def _with_mentions(text: str, target: Row) -> str:
    """CLUE's WSC asks whether a pronoun means a noun, and gives where both are."""
    marks = {"span1": ("_", "_"), "span2": ("[", "]")}
    for span, (opening, closing) in sorted(marks.items(), key=lambda mark: -target[f"{mark[0]}_index"]):
        start = target[f"{span}_index"]
        end = start + len(target[f"{span}_text"])
        text = text[:start] + opening + text[start:end] + closing + text[end:]
    return text


def _entities(text: str, gold: Any) -> tuple[Entity, ...]:
    if isinstance(gold, str):  # a table's cell
        gold = orjson.loads(gold or "[]")
    if isinstance(gold, dict):  # CLUENER: by type and by name, each first and last character
        found = [Entity(a, b + 1, kind) for kind, names in gold.items() for spans in names.values() for a, b in spans]
    else:
        found = [Entity(entity["start"], entity["end"], entity["type"]) for entity in gold]
    for entity in found:
        if not 0 <= entity.start < entity.end <= len(text):
            raise ValueError(f"an entity runs from {entity.start} to {entity.end}, in a text of {len(text)} characters")
    return tuple(sorted(set(found)))


def _answers(passage: str, gold: Any, row: Row) -> tuple[Answer, ...] | None:
    """An answer whose offset is wrong, as a few of CMRC's are, moves to where the passage first has it."""
    if isinstance(gold, dict):  # as the `datasets` library has SQuAD
        gold = [{"text": t, "start": s} for t, s in zip(gold["text"], gold["answer_start"], strict=True)]
    answers = []
    for answer in [*(gold if isinstance(gold, list) else [gold]), *(row.get("non_span_answers") or [])]:
        given: Any = answer if isinstance(answer, dict) else {"text": answer}
        text, start = str(given["text"]), given.get("start", given.get("answer_start", -1))
        answers.append(Answer(text, start if start >= 0 and passage.startswith(text, start) else passage.find(text)))
    return tuple(answers) or None
