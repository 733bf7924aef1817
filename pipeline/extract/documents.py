"""Turns a file's records into rows of the documents table: one row for every record, whatever became of it."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from pipeline.extract import planted
from pipeline.extract.main_text import MainText, of_html, of_plain_text
from pipeline.extract.personal import mask
from pipeline.progress import log
from pipeline.readers.charset import decode
from pipeline.readers.record import Record
from pipeline.readers.slices import read_source
from pipeline.sampling import digest
from pipeline.settings.sections import Extract
from pipeline.workspace.batches import Source

SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "url": pa.string(),
        "title": pa.string(),
        "text": pa.string(),
        "main_text": pa.float64(),  # the probability that the text is main text
        "planted": pa.float64(),  # names of betting and adult sites, on the whole page
        "reason": pa.string(),  # set if extraction itself dropped the record
        "digest": pa.uint64(),  # of the text; every random draw starts from it
        "source": pa.string(),
        "bytes": pa.int32(),  # of the text
    }
)
_GROUP_ROWS, _GROUP_CHARACTERS = 8192, 2_000_000
_NOTHING = MainText("", "", 0.0)
_INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\ufeff]")

Reader = Callable[[Source, int], Iterator[tuple[int, Record]]]


def documents(
    sources: Iterable[Source], batch: int, settings: Extract, read: Reader = read_source
) -> Iterator[pa.Table]:
    """Tables of bounded size, in the order of the files and their records."""
    rows: list[tuple[object, ...]] = []
    characters = 0
    for source in sources:
        for position, record in read(source, settings.max_bytes):
            (title, text, chance, page), reason = extract(record, settings)
            # Of the record as it came, so that no setting changes the id.
            content = digest(record.text) if record.body is None else xxhash.xxh3_64_intdigest(record.body)
            place = f"{batch}/{source.index}/{position}/{content}/{record.url}"
            identifier = xxhash.xxh3_128_hexdigest(place.encode())[:24]
            rows.append((identifier, record.url, title, text, chance, page, reason, digest(text), source.uri))
            characters += len(page)
            if len(rows) == _GROUP_ROWS or characters > _GROUP_CHARACTERS:
                yield _table(rows)
                rows, characters = [], 0
    if rows:
        yield _table(rows)


def extract(record: Record, settings: Extract) -> tuple[MainText, str | None]:
    """What the record holds, and the reason to drop it if there is one already."""
    if record.reason:
        return _NOTHING, record.reason
    content = record.text if record.body is None else decode(record.body)
    if content is None:
        return _NOTHING, "not_chinese"
    if record.html:
        found = of_html(content, record.url or "")
        if found is None:
            return _NOTHING, "too_large"
        title, text, chance, page = found.title, _tidy(found.text), found.chance, found.page
    else:
        title, text, chance = record.title, _tidy(content), 1.0
        page = f"{title}\n{text}".lstrip()
        if settings.trim_plain_text:
            _, text, chance, _ = of_plain_text(text)
    title = " ".join(_tidy(title).split())
    if settings.mask_personal_data:
        title, text = mask(title), mask(text)
    if not text:
        return MainText(title, "", chance), "too_short" if chance == 1 else "no_main_text"
    return MainText(title, text, chance, page), None


def unreadable_sources(table: pa.Table) -> list[str]:
    """The file of each unreadable record."""
    pairs = zip(table["source"].to_pylist(), table["reason"].to_pylist(), strict=True)
    return [source for source, reason in pairs if reason == "unreadable"]


def warn_unreadable(counts: dict[str, int]) -> None:
    for source, count in sorted(counts.items()):
        log.warning("%s: skipped %d unreadable record%s", source, count, "s" * (count != 1))


def _tidy(text: str) -> str:
    """A paragraph a line. Indentation with spaces or tabs stays, for code."""
    lines = (line.rstrip() if line.startswith((" ", "\t")) else line.strip() for line in text.splitlines())
    return "\n".join(filter(None, _INVISIBLE.sub("", "\n".join(lines)).split("\n")))


def _table(rows: list[tuple[object, ...]]) -> pa.Table:
    columns: dict[str, Any] = dict(zip(SCHEMA.names, map(list, zip(*rows, strict=True)), strict=False))
    columns["planted"] = planted.count(columns["planted"])  # the rows have the page there
    table = pa.table(columns, schema=SCHEMA.remove(len(SCHEMA) - 1))
    return table.append_column("bytes", pc.binary_length(table["text"]))
