"""The texts of evaluation examples."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pipeline.decontaminate.files import evaluation_files
from pipeline.decontaminate.overlap import FEWEST_SHINGLES, Index, shingles
from pipeline.errors import UsageError
from pipeline.job import Job
from pipeline.readers.json_files import json_items, json_lines
from pipeline.readers.kinds import DAMAGED, kind_of, open_text
from pipeline.readers.rows import field_name

_NO_TEXT = ("id", "label", "labels", "domain", "topic", "url", "non_span_answers")
_LONGEST_ROW = 10 << 20


def check(job: Job) -> None:
    """Reads each set as far as its first example."""
    for _, path in evaluation_files(job.settings.decontaminate.tasks):
        next(_passages(path))


def index_of(tasks: list[str]) -> Index:
    found = [(f"{name}:{row}", hashes) for name, path in evaluation_files(tasks) for row, hashes in _passages(path)]
    return Index.of(found)


def _passages(path: Path) -> Iterator[tuple[int, list[int]]]:
    """What counts as evidence, as shingles, with the number of its example.

    Each long enough text counts by itself, so a question is found without its passage. Short ones count only together.
    """
    is_empty = True
    for row, texts in enumerate(_examples(path), 1):
        each = shingles(texts)
        for hashes in [h for h in each if len(h) >= FEWEST_SHINGLES] or [sorted({h for own in each for h in own})]:
            if len(hashes) >= FEWEST_SHINGLES:
                is_empty = False
                yield row, hashes
    if is_empty:
        raise UsageError(
            f"The evaluation set {path} is empty: it has no example with 12 or more characters of Chinese."
        )


def _examples(path: Path) -> Iterator[list[str]]:
    is_treebank = ".conllu" in path.suffixes
    if not is_treebank and kind_of(path.name)[0] != "json":
        raise UsageError(f"The evaluation set {path} is neither JSON Lines nor CoNLL-U.")
    try:
        with open_text(str(path)) as (file, head):
            if is_treebank:
                yield from ([line.partition("=")[2]] for line in file if line.startswith("# text ="))
                return
            rows = json_items(file, "item") if head.lstrip().startswith("[") else json_lines(file, _LONGEST_ROW)
            for number, row in enumerate(rows, 1):
                if not isinstance(row, dict):
                    raise UsageError(f"Row {number} of the evaluation set {path} is not a JSON object.")
                yield [
                    text for name, value in row.items() if field_name(name) not in _NO_TEXT for text in _texts(value)
                ]
    except DAMAGED:
        raise UsageError(f"The evaluation set {path} is damaged.") from None


def _texts(value: Any) -> list[str]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]
