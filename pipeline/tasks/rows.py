"""The rows of a task's file. One that cannot be read is an error, because passing over it would change a score."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.errors import UsageError
from pipeline.readers.csv_files import SEPARATORS
from pipeline.readers.kinds import DAMAGED, kind_of, open_text
from pipeline.readers.rows import field_name
from pipeline.tasks.fields import FIELDS
from pipeline.tasks.tag_lines import has_tag_lines, tagged_rows

MOST_CHARACTERS = 1 << 30
_ROWS_ABOVE_HEADER = 20

Row = dict[str, Any]


def read_rows(path: Path) -> list[Row]:
    """Their fields' names are in lower case. The columns of a table with no header are named "1", "2" and so on."""
    kind = kind_of(path.name)[0]
    if not path.is_file():
        raise UsageError(f"There is no file {path}.")
    try:
        if kind == "parquet":
            rows = pq.read_table(path).to_pylist()
        elif kind in ("json", "csv", "text"):
            with open_text(str(path)) as (file, _):
                text = file.read(MOST_CHARACTERS).lstrip("\ufeff")
                if file.read(1):
                    raise UsageError(f"{path} has over {MOST_CHARACTERS:,} characters, the most that a task may have.")
            if "\0" in text[:1024]:
                raise UsageError(f"{path} is not text, whatever its name says.")
            rows = _json(text, path) if kind == "json" or text.lstrip().startswith('{"') else _table(text, path)
        else:
            raise UsageError(f"{path} is not JSON, JSON Lines, CSV, TSV, text or Parquet. Save it as one of them.")
    except (*DAMAGED, pa.ArrowInvalid):
        raise UsageError(f"{path} is damaged.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror or error}.") from None
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise UsageError(f"Row {number} of {path} is not a JSON object.")
    if not rows:
        raise UsageError(f"{path} has no rows.")
    return [{field_name(name): value for name, value in row.items()} for row in rows]


def _json(text: str, path: Path) -> list[Any]:
    try:
        whole = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if text.lstrip().startswith(("[", "{\n")):
            raise UsageError(f"{path} is not JSON: {error}.") from None
        return list(_json_lines(text, path))
    rows = whole.get("data", [whole]) if isinstance(whole, dict) else whole
    if not isinstance(rows, list):
        raise UsageError(f"{path} has no list of rows.")
    try:
        return [question for row in rows for question in _questions(row)]
    except KeyError, TypeError:
        raise UsageError(f"{path} has `paragraphs`, but not each with a `context` and `qas`.") from None


def _json_lines(text: str, path: Path) -> Iterator[Any]:
    for number, line in enumerate(text.split("\n"), 1):
        if line := line.strip("\ufeff \t\r"):
            try:
                yield orjson.loads(line)
            except orjson.JSONDecodeError as error:
                raise UsageError(f"Line {number} of {path} is not JSON: {error.msg}.") from None


def _questions(row: Any) -> list[Any]:
    """SQuAD's layout, which CMRC and DRCD have, keeps questions under their passage."""
    if not isinstance(row, dict) or "paragraphs" not in row:
        return [row]
    return [asked | {"context": passage["context"]} for passage in row["paragraphs"] for asked in passage["qas"]]


def _table(text: str, path: Path) -> list[Row]:
    if has_tag_lines(text):
        try:
            return tagged_rows(text)
        except ValueError as error:
            raise UsageError(f"{path} has a tag on each line, but {error}.") from None
    csv.field_size_limit(MOST_CHARACTERS)
    # A tab is hardly ever part of a text, and TSV is as often written without quoting as with.
    ways: list[Any] = [("\t", csv.QUOTE_MINIMAL), ("\t", csv.QUOTE_NONE)]
    is_tabbed = 2 * text.count("\t") >= text.strip().count("\n") + 1
    tables = []
    for separator, quoting in ways * is_tabbed + [(s, csv.QUOTE_MINIMAL) for s in SEPARATORS if s != "\t"]:
        with suppress(csv.Error):
            cells = csv.reader(
                io.StringIO(text), delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True
            )
            rows = [[cell.strip() for cell in row] for row in cells]
            tables.append(_from_header([row for row in rows if any(row)]))
    header, rows = max(tables, key=lambda table: _fit(*table), default=([], []))
    if not header and not _fit(header, rows)[1] and kind_of(path.name)[0] == "text":
        return [{"text": line.strip()} for line in text.split("\n") if line.strip()]
    if not tables:
        raise UsageError(f"{path} has a quotation mark that is never closed, or text after one that is.")
    width = len(header) or Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
    for number, row in enumerate(rows, 1):
        if any(row[width:]):
            raise UsageError(
                f"Row {number} of {path} has {len(row)} cells, and the others {width}. Put its text in quotation marks."
            )
    names = header or [str(column + 1) for column in range(width)]
    return [dict(zip(names, row + [""] * width, strict=False)) for row in rows if row != header]


def _from_header(rows: list[list[str]]) -> tuple[list[str], list[list[str]]]:
    """The first row that names a known field, if there is one, and the rows below it."""
    for above, row in enumerate(rows[:_ROWS_ABOVE_HEADER]):
        if (row[1:] or not above) and any(field_name(cell) in FIELDS for cell in row):
            return row, rows[above + 1 :]
    return [], rows


def _fit(header: list[str], rows: list[list[str]]) -> tuple[int, bool, float]:
    """How likely it is that the file was cut at its own separator."""
    width, alike = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
    share = alike / max(len(rows), 1)
    return len(header), width > 1 and share > 0.9, share
