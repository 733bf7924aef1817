"""JSON Lines, and JSON with an array of rows at its top or under a key, as WuDao's files have. Both are streamed."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TextIO

import ijson
import orjson

from pipeline.readers.record import Record
from pipeline.readers.rows import TEXT_FIELDS, field_name

_BLOCK = 1 << 16


def json_rows(file: TextIO, head: str, limit: int) -> Iterator[Any]:
    """The layout is told from `head`, because `.json` is a common name for both."""
    prefix = prefix_of_rows(head)
    return json_lines(file, limit) if prefix is None else json_items(file, prefix)


def prefix_of_rows(head: str) -> str | None:
    """Where ijson will find the rows, or None if each is a line."""
    first, _, rest = head.strip().partition("\n")
    if rest and _parse(first) is not None:
        return None
    prefix = _first_prefix(head)
    spans_lines = first.rstrip().endswith(("{", ","))
    return prefix if prefix or spans_lines else None


def _first_prefix(head: str) -> str | None:
    """The shallowest object with a text field. Failing that, the likeliest rows, so that their fields get named."""
    with_text, others = set[str](), set[str]()
    with suppress(ijson.JSONError, UnicodeError):
        for prefix, event, value in ijson.parse(head.encode(errors="replace"), multiple_values=True):
            if event == "map_key":
                (with_text if field_name(value) in TEXT_FIELDS else others).add(prefix)
    in_arrays = {prefix for prefix in others if prefix.endswith("item")}
    return min(with_text or in_arrays or others, key=lambda prefix: (prefix.count("."), len(prefix)), default=None)


def _parse(line: str) -> Any:
    # An undecodable byte has become a lone surrogate, which orjson refuses.
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(line)


def json_lines(file: TextIO, limit: int) -> Iterator[Any]:
    while line := file.readline(limit + 1):
        if len(line) > limit:
            while line and not line.endswith("\n"):
                line = file.readline(limit)
            yield Record(reason="too_large")
        elif line := line.strip("\ufeff \t\r\n"):
            yield _parse(line)


def json_items(file: TextIO, prefix: str) -> Iterator[Any]:
    blocks = (block.encode(errors="replace") for block in iter(lambda: file.read(_BLOCK), ""))
    try:
        yield from ijson.items(ijson.from_iter(blocks), prefix, multiple_values=True)
    except ijson.JSONError:
        yield Record(reason="unreadable")
