"""JSON Lines and Parquet: rows with a `text` or `content` field."""

import io
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.readers.record import Record

TEXT_FIELDS = ("text", "content")
_ROWS_TO_FIND_TEXT = 100


class NoTextField(Exception):
    """Its argument is the fields that the file does have."""


def read_jsonl(file: BinaryIO, encoding: str, limit: int) -> Iterator[Record]:
    # An undecodable byte becomes a lone surrogate, which orjson refuses: the line counts as unreadable.
    lines = io.TextIOWrapper(file, encoding, "surrogateescape")
    fields: dict[str, None] = {}
    rows, has_text = 0, False
    while line := lines.readline(limit + 1):
        if len(line) > limit:
            while line and not line.endswith("\n"):
                line = lines.readline(limit)
            yield Record(reason="too_large")
        elif line := line.strip("\ufeff \t\n"):
            try:
                row = orjson.loads(line)
            except orjson.JSONDecodeError:
                row = None
            if not isinstance(row, dict):
                yield Record(reason="unreadable")
                continue
            rows += 1
            if not has_text:
                fields |= dict.fromkeys(row)
                has_text = any(name in row for name in TEXT_FIELDS)
                if not has_text and rows == _ROWS_TO_FIND_TEXT:
                    break
            yield _record(row, limit)
    if rows and not has_text:
        raise NoTextField(list(fields))


def read_parquet(file: BinaryIO, limit: int) -> Iterator[Record]:
    try:
        table = pq.ParquetFile(file)
        names = table.schema_arrow.names
        if not any(name in names for name in TEXT_FIELDS):
            raise NoTextField(names)
        for batch in table.iter_batches(256, columns=[n for n in (*TEXT_FIELDS, "url", "title") if n in names]):
            yield from (_record(row, limit) for row in batch.to_pylist())
    except pa.ArrowInvalid:
        yield Record(reason="unreadable")


def _record(row: Mapping[str, Any], limit: int) -> Record:
    def field(name: str) -> str | None:
        return value if isinstance(value := row.get(name), str) else None

    text = field("text") or field("content")
    if not text:
        return Record(field("url"), reason="too_short" if "" in map(field, TEXT_FIELDS) else "unreadable")
    if len(text.encode()) > limit:
        return Record(field("url"), reason="too_large")
    return Record(field("url"), text=text, title=field("title") or "")
