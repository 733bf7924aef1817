"""CSV as spreadsheets save it: with any common separator, and perhaps some rows above the header."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, TextIO

from pipeline.readers.record import Record
from pipeline.readers.rows import NoTextField, has_text_field

SEPARATORS = ",\t;|"
_ROWS_ABOVE_HEADER = 20


def csv_rows(file: TextIO, head: str, limit: int) -> Iterator[Any]:
    if not head.strip():
        return
    csv.field_size_limit(limit)
    separator, above = _find_header(head)
    header = next(islice(csv.reader(file, delimiter=separator, skipinitialspace=True), above, None))
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        try:
            row = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            yield Record(reason="too_large" if "field limit" in str(error) else "unreadable")
            continue
        if row == header or not any(cell.strip() for cell in row):
            continue
        if len(header) == 1:  # with one column, a separator can only be part of the text
            row = [separator.join(row)]
        # More cells than columns means a separator that was not quoted, and so a text that may be cut.
        yield Record(reason="unreadable") if any(row[len(header) :]) else dict(zip(header, row, strict=False))


def _find_header(head: str) -> tuple[str, int]:
    """The separator, and the number of rows above the first one that names a text field."""
    starts = {}
    for separator in SEPARATORS:
        with suppress(csv.Error):
            rows = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
            for above, row in enumerate(islice(rows, _ROWS_ABOVE_HEADER)):
                starts[separator, above] = row
    found = [key for key, row in starts.items() if has_text_field(row)]
    if not found:
        raise NoTextField(max((row for (_, above), row in starts.items() if above == 0), key=len, default=[]))
    return min(found, key=lambda key: (key[1], -len(starts[key])))
