"""Tells a file's kind from its name, and reads it."""

import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import BinaryIO

import fsspec
from zstandard import ZstdError

from pipeline.errors import UsageError, WenmaiError
from pipeline.readers.charset import encoding_of_file
from pipeline.readers.csv_files import csv_rows
from pipeline.readers.json_files import json_rows
from pipeline.readers.parquet_files import parquet_rows
from pipeline.readers.record import Record
from pipeline.readers.rows import NoTextField, records
from pipeline.readers.text_files import WIKI_START, read_text, read_wiki
from pipeline.readers.warc import read_warc

_COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2", ".xz": "xz"}
_SUFFIXES = {
    "warc": ".warc .wet",
    "html": ".html .htm .shtml .xhtml",
    "json": ".jsonl .ndjson .json",
    "parquet": ".parquet",
    "csv": ".csv .tsv",
    "text": ".txt .md",
}
_KINDS = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_WIKI_NAME = re.compile(r"wiki_\d+")
KNOWN = f"{', '.join(_KINDS)} and WikiExtractor's wiki_00, plain or compressed"
TABLES = ("json", "parquet", "csv")

_DAMAGED = (EOFError, zlib.error, gzip.BadGzipFile, ZstdError, lzma.LZMAError, UnicodeError)
_HEAD = 1 << 20


def kind_of(uri: str) -> tuple[str | None, str | None]:
    """The kind, if it is a known one, and the compression."""
    name = PurePosixPath(uri.lower())
    compression = _COMPRESSIONS.get(name.suffix)
    name = name.with_suffix("") if compression else name
    return "json" if _WIKI_NAME.fullmatch(name.name) else _KINDS.get(name.suffix), compression


def read(uri: str, limit: int) -> Iterator[Record]:
    """The file's records. `limit` is the size in bytes of the largest one to take."""
    kind, compression = kind_of(uri)
    # fastwarc decompresses for itself, a record at a time, which is what lets it pass over a damaged one.
    compression = None if kind == "warc" and compression in ("gzip", "zstd") else compression
    try:
        with _open(uri, compression) as file:
            if kind == "warc":
                yield from read_warc(file, limit)
            elif kind == "parquet":
                yield from records(parquet_rows(file), limit)
            elif kind == "html":
                body = file.read(limit + 1)
                yield Record(uri, reason="too_large") if len(body) > limit else Record(uri, body, html=True)
            else:
                yield from _read_as_text(file, uri, kind, _head(uri, compression), limit)
    except _DAMAGED:
        yield Record(reason="unreadable")
    except NoTextField as error:
        fields = ", ".join(name[:40] for name in error.args[0][:30])
        raise UsageError(f"{uri} has no field `text` or `content`. It has: {fields}.") from None
    except OSError as error:
        raise WenmaiError(f"Cannot read {uri}: {error.strerror or error}.") from None


def _read_as_text(file: BinaryIO, uri: str, kind: str | None, raw_head: bytes, limit: int) -> Iterator[Record]:
    encoding = encoding_of_file(raw_head)
    head = io.TextIOWrapper(io.BytesIO(raw_head), encoding, "replace").read()
    is_wiki = WIKI_START.match(head)
    text = io.TextIOWrapper(file, encoding, "surrogateescape" if kind == "json" and not is_wiki else "replace")
    if is_wiki:
        return read_wiki(text, limit)
    if kind == "text":
        return read_text(text, uri, limit)
    return records((json_rows if kind == "json" else csv_rows)(text, head, limit), limit)


def _open(uri: str, compression: str | None) -> BinaryIO:
    system, path = fsspec.url_to_fs(uri)
    return system.open(path, "rb", compression=compression)


def _head(uri: str, compression: str | None) -> bytes:
    blocks: list[bytes] = []
    with _open(uri, compression) as file, suppress(*_DAMAGED):
        while len(blocks) < _HEAD // 4096 and (block := file.read(4096)):
            blocks.append(block)
    return b"".join(blocks)
