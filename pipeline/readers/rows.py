"""What the readers of tables share: a row needs `text` or `content`, and may have `url` and `title`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pipeline.readers.record import Record

TEXT_FIELDS = ("text", "content")
FIELDS = (*TEXT_FIELDS, "url", "title")
_ROWS_TO_FIND_TEXT = 100


class NoTextField(Exception):
    """Its argument is the fields that the file does have."""


def field_name(name: str) -> str:
    return name.strip("\ufeff \t\u3000\xa0").lower()


def has_text_field(names: Iterable[str]) -> bool:
    return any(field_name(name) in TEXT_FIELDS for name in names)


def records(rows: Iterable[Any], limit: int) -> Iterator[Record]:
    """A reader passes a `Record` in place of a row that it could not read."""
    seen: dict[str, None] = {}
    count, has_text = 0, False
    for row in rows:
        if isinstance(row, Record):
            yield row
        elif not isinstance(row, dict):
            yield Record(reason="unreadable")
        else:
            count += 1
            named = row if "text" in row else {field_name(name): value for name, value in row.items()}
            if not has_text:
                seen |= dict.fromkeys(row)
                has_text = has_text_field(row)
                if not has_text and count == _ROWS_TO_FIND_TEXT:
                    break
            yield _record(named, limit)
    if count and not has_text:
        raise NoTextField(list(seen))


def _record(row: Mapping[str, Any], limit: int) -> Record:
    def field(name: str) -> str | None:
        return value if isinstance(value := row.get(name), str) else None

    text, url = field("text") or field("content"), (field("url") or "").strip() or None
    if not text:
        return Record(url, reason="too_short" if "" in map(field, TEXT_FIELDS) else "unreadable")
    if len(text.encode()) > limit:
        return Record(url, reason="too_large")
    return Record(url, text=text, title=field("title") or "")
