"""Tells a file's kind from its name, and reads it."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

import fsspec
from zstandard import ZstdError

from pipeline.errors import UsageError, WenmaiError
from pipeline.readers.charset import encoding_of, han_evidence
from pipeline.readers.record import Record
from pipeline.readers.tables import NoTextField, read_jsonl, read_parquet
from pipeline.readers.warc import read_warc

_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
_DAMAGED = (EOFError, zlib.error, gzip.BadGzipFile, ZstdError, UnicodeError)
_HEAD = 1 << 20
_KINDS = {
    ".warc": "warc",
    ".wet": "warc",
    ".html": "html",
    ".htm": "html",
    ".shtml": "html",
    ".xhtml": "html",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".txt": "text",
}
KNOWN = f"{', '.join(_KINDS)}, plain or with {' or '.join(_COMPRESSIONS)}"


def kind_of(uri: str) -> tuple[str | None, str | None]:
    """The kind, if it is a known one, and the compression."""
    name = PurePosixPath(uri.lower())
    compression = _COMPRESSIONS.get(name.suffix)
    return _KINDS.get(name.with_suffix("").suffix if compression else name.suffix), compression


def read(uri: str, limit: int) -> Iterator[Record]:
    """The file's records. `limit` is the size in bytes of the largest one to take."""
    kind, compression = kind_of(uri)
    system, path = fsspec.url_to_fs(uri)
    try:
        # fastwarc decompresses for itself, a record at a time, which is what lets it pass over a damaged one.
        with system.open(path, "rb", compression=None if kind == "warc" else compression) as file:
            if kind == "warc":
                yield from read_warc(file, limit)
            elif kind == "jsonl":
                yield from read_jsonl(file, _encoding(uri, compression), limit)
            elif kind == "parquet":
                yield from read_parquet(file, limit)
            else:
                body = file.read(limit + 1)
                yield Record(uri, reason="too_large") if len(body) > limit else Record(uri, body, kind == "html")
    except _DAMAGED:
        yield Record(reason="unreadable")
    except NoTextField as error:
        raise UsageError(f"{uri} has no field `text` or `content`. It has: {', '.join(error.args[0])}.") from None
    except OSError as error:
        raise WenmaiError(f"Cannot read {uri}: {error.strerror or error}.") from None


def _encoding(uri: str, compression: str | None) -> str:
    """Of a file that is too large to read at once."""
    system, path = fsspec.url_to_fs(uri)
    blocks = []
    with system.open(path, "rb", compression=compression) as file, suppress(*_DAMAGED):
        for _ in range(_HEAD // 4096):
            blocks.append(file.read(4096))
    head = b"".join(blocks)
    return encoding_of(han_evidence(head) or head)
