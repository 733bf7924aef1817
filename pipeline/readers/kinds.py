"""Tells a file's kind from its name, and reads it."""

import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from compression.zstd import ZstdError
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import PurePosixPath
from typing import BinaryIO, TextIO

import fsspec
from fsspec.compression import compr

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

DAMAGED = (EOFError, zlib.error, gzip.BadGzipFile, ZstdError, lzma.LZMAError, UnicodeError)
HEAD = 1 << 20

Opener = Callable[[str], BinaryIO]


def kind_of(uri: str) -> tuple[str | None, str | None]:
    """The kind, if it is a known one, and the compression."""
    name = PurePosixPath(uri.lower())
    compression = _COMPRESSIONS.get(name.suffix)
    name = name.with_suffix("") if compression else name
    return "json" if _WIKI_NAME.fullmatch(name.name) else _KINDS.get(name.suffix), compression


def open_raw(uri: str) -> BinaryIO:
    system, path = fsspec.url_to_fs(uri)
    return system.open(path, "rb", block_size=8 << 20)  # s3fs would fetch 50 MB for a look at the head


def unpacked(uri: str, opener: Opener = open_raw) -> AbstractContextManager[BinaryIO]:
    return _open(uri, kind_of(uri)[1], opener)


def read(uri: str, limit: int, opener: Opener = open_raw) -> Iterator[Record]:
    """The file's records. `limit` is the size in bytes of the largest one to take."""
    kind, compression = kind_of(uri)
    # fastwarc decompresses for itself, a record at a time, which is what lets it pass over a damaged one.
    compression = None if kind == "warc" and compression in ("gzip", "zstd") else compression
    with reporting(uri):
        try:
            if kind in ("warc", "parquet", "html"):
                with _open(uri, compression, opener) as file:
                    yield from _read_as_bytes(file, uri, kind, limit)
            else:
                with open_text(uri, opener) as (text, head):
                    yield from _read_as_text(text, head, uri, kind, limit)
        except DAMAGED:
            yield Record(reason="unreadable")


@contextmanager
def reporting(uri: str) -> Iterator[None]:
    """Names the file in what goes wrong."""
    try:
        yield
    except NoTextField as error:
        fields = ", ".join(name[:40] for name in error.args[0][:30])
        raise UsageError(f"{uri} has no field `text` or `content`. It has: {fields}.") from None
    except OSError as error:
        raise WenmaiError(f"Cannot read {uri}: {error.strerror or error}.") from None


@contextmanager
def open_text(uri: str, opener: Opener = open_raw) -> Iterator[tuple[TextIO, str]]:
    """The file, decompressed and decoded, and how it starts."""
    kind, _ = kind_of(uri)
    blocks: list[bytes] = []
    with unpacked(uri, opener) as file, suppress(*DAMAGED):
        while len(blocks) < HEAD // 4096 and (block := file.read(4096)):
            blocks.append(block)
    encoding = encoding_of_file(b"".join(blocks))
    head = io.TextIOWrapper(io.BytesIO(b"".join(blocks)), encoding, "replace").read()
    errors = "surrogateescape" if kind == "json" and not WIKI_START.match(head) else "replace"
    with unpacked(uri, opener) as file:
        yield io.TextIOWrapper(file, encoding, errors), head


def _read_as_bytes(file: BinaryIO, uri: str, kind: str, limit: int) -> Iterable[Record]:
    if kind == "warc":
        return read_warc(file, limit)
    if kind == "parquet":
        return records(parquet_rows(file), limit)
    body = file.read(limit + 1)
    return [Record(uri, reason="too_large") if len(body) > limit else Record(uri, body, html=True)]


def _read_as_text(text: TextIO, head: str, uri: str, kind: str | None, limit: int) -> Iterator[Record]:
    if WIKI_START.match(head):
        return read_wiki(text, limit)
    if kind == "text":
        return read_text(text, uri, limit)
    return records((json_rows if kind == "json" else csv_rows)(text, head, limit), limit)


@contextmanager
def _open(uri: str, compression: str | None, opener: Opener) -> Iterator[BinaryIO]:
    with opener(uri) as raw, compr[compression](raw, mode="rb") as file:
        yield file
