"""Reads the user's dialogues, triples and lexicons."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pipeline.errors import UsageError
from pipeline.readers.kinds import DAMAGED, kind_of, open_text
from pipeline.tasks.files import file_of
from pipeline.tasks.rows import Row, read_rows

_FEWEST_ROWS = 40  # two of them are then held out
_ENTRY = re.compile(r'[\s"\ufeff]*([^\s,;"#][^\t,;"]*?)(?: +\d+(?: +\w+)?)? *(?:[\t,;"].*)?')


def read_dialogues(paths: list[str]) -> list[list[str]]:
    shapes = "`turns`, `messages`, or `query` and `response`"
    return _rows(paths, _turns, f"A dialogue has {shapes}", "dialogues of two turns or more")


def read_triples(paths: list[str]) -> list[list[str]]:
    """Head, relation, tail, and a sentence that states it."""
    shapes = "`text` with `triples` or `spo_list`, or `text`, `head`, `relation` and `tail`"
    return _rows(paths, _facts, f"A row has {shapes}", "triples")


def read_lexicons(paths: list[str]) -> list[str]:
    """A name a line. What follows it, such as a count, is passed over."""
    names: set[str] = set()
    for given in map(Path, paths):
        files = (
            [p for p in sorted(given.iterdir()) if kind_of(p.name)[0] in ("text", "csv")] if given.is_dir() else [given]
        )
        found: set[str] = set()
        for path in files:
            try:
                with open_text(str(path)) as (file, _):
                    found |= {entry[1] for line in file if (entry := _ENTRY.fullmatch(line.strip())) and entry[1][1:]}
            except (OSError, *DAMAGED) as error:
                raise UsageError(f"Cannot read the lexicon {path}: {getattr(error, 'strerror', 0) or error}.") from None
        if not found:
            raise UsageError(f"The lexicon {given} has no name of two characters or more.")
        names |= found
    return sorted(names)


READERS: dict[str, Callable[[list[str]], list[Any]]] = {
    "dialogues": read_dialogues,
    "triples": read_triples,
    "lexicons": read_lexicons,
}


def _rows(paths: list[str], read: Callable[[Row], Iterator[list[str]]], shape: str, what: str) -> list[list[str]]:
    """A task's folder stands for its `train` file or, if it has none, its `dev`."""
    found = []
    for given in map(Path, paths):
        path = (file_of(given, "train") or file_of(given, "dev")) if given.is_dir() else given
        if not path:
            raise UsageError(f"{given} has no `train` or `dev` file of {what}.")
        for number, row in enumerate(read_rows(path), 1):
            try:
                found += [[text.strip() for text in texts] for texts in read(row)]
            except KeyError, TypeError, AttributeError:
                raise UsageError(f"Row {number} of {path} cannot be used. {shape}.") from None
    if len(found) < _FEWEST_ROWS:
        raise UsageError(f"{', '.join(paths)}: there are {len(found)} {what}, and {_FEWEST_ROWS} are needed.")
    return found


def _turns(row: Row) -> Iterator[list[str]]:
    if "messages" in row:  # KdConv's own files, and those of chat models
        turns = [turn.get("message") or turn["content"] for turn in row["messages"] if turn.get("role") != "system"]
    elif "1" in row:  # a table without a header
        turns = list(row.values())
    else:
        turns = row["turns"] if isinstance(row.get("turns"), list) else [row["query"], row["response"]]
    if len(turns := [turn for turn in turns if turn.strip()]) > 1:
        yield turns


def _facts(row: Row) -> Iterator[list[str]]:
    for fact in next((row[name] for name in ("triples", "spo_list") if name in row), [row]):
        if "predicate" in fact:  # DuIE's own files
            tail = fact["object"]
            yield [fact["subject"], fact["predicate"], tail["@value"] if isinstance(tail, dict) else tail, row["text"]]
        else:
            yield [fact["head"], fact["relation"], fact["tail"], row["text"]]
