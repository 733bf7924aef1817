"""WARC and WET archives. A damaged record is counted, and reading goes on at the next one."""

import os
import re
from collections.abc import Iterator
from typing import BinaryIO

from fastwarc.warc import ArchiveIterator, WarcRecord, WarcRecordType

from pipeline.readers.record import Record

_PAGES = (WarcRecordType.response, WarcRecordType.resource, WarcRecordType.conversion)
_HTML = ("text/html", "application/xhtml+xml", "")

# Where a record can start: at its header in a plain archive, and at a gzip member or zstd frame in the others.
_PLAIN_START = re.compile(rb"WARC/[01]\.\d+\r?\n")
_PACKED_START = re.compile(rb"\x1f\x8b\x08[\x00-\x1f]|\x28\xb5\x2f\xfd")
_ANY_START = re.compile(_PLAIN_START.pattern + b"|" + _PACKED_START.pattern)
_TAIL = 1024
_LONGEST_METADATA = 1 << 16
_BLOCK = 1 << 20


def read_warc(file: BinaryIO, limit: int) -> Iterator[Record]:
    file.seek(0)
    plain = file.read(4) == b"WARC"
    position: int | None = 0
    counted = False  # a record that failed before its position was known is met once more
    while position is not None:
        file.seek(position)
        url, reading = None, False
        held: list[tuple[WarcRecord, str | None]] = []  # a page, until it is known whether a label follows
        try:
            for entry in ArchiveIterator(file, parse_http=False):
                position, counted, reading = max(position, entry.stream_pos), False, True
                url = (entry.headers.get("WARC-Target-URI") or "").strip("<>") or None
                if "Content-Length" not in entry.headers:
                    raise OSError("the header is cut short")
                kind = entry.record_type
                if held and kind == WarcRecordType.metadata and _labels_as_foreign(entry, held[0][0]):
                    yield Record(held.pop()[1], reason="not_chinese")
                if held:
                    yield _read(*held.pop(), limit)
                if kind in _PAGES:
                    if refused := _take(entry, limit):
                        yield Record(url, reason=refused)
                    else:
                        held.append((entry, url))
                url, reading = None, False
            if held:
                yield _read(*held.pop(), limit)
            # A last member that is cut before it gives any text raises nothing.
            if not plain and _find(file, _PACKED_START, max(position + 1, file.seek(0, os.SEEK_END) - _TAIL)):
                yield Record(reason="unreadable")
            return
        except OSError as error:
            if error.errno is not None:  # the disk or the network failed, not the archive
                raise
            if held:
                yield _read(*held.pop(), limit)
            if not counted:
                yield Record(url, reason="unreadable")
            counted = not reading and not counted
            position = _find(file, _PLAIN_START if plain else _ANY_START, position + 1)


def _take(entry: WarcRecord, limit: int) -> str | None:
    """Read the record's block into memory, or give the reason not to."""
    declared, languages = entry.content_length, entry.headers.get("WARC-Identified-Content-Language")
    if declared > limit:
        return "too_large"
    # Reading the block before its HTTP headers tells a short block from a body that is chunked or compressed.
    entry.freeze()
    if entry.content_length < declared:
        return "unreadable"
    return "not_chinese" if languages and "zho" not in languages else None


def _labels_as_foreign(metadata: WarcRecord, response: WarcRecord) -> bool:
    """Common Crawl names up to three languages of a page, since August 2018. With none named, the bytes are asked."""
    if metadata.headers.get("WARC-Concurrent-To") != response.headers.get("WARC-Record-ID"):
        return False
    fields = metadata.reader.read(_LONGEST_METADATA)
    return b'"code-iso-639-3"' in fields and b'"zho"' not in fields


def _read(entry: WarcRecord, url: str | None, limit: int) -> Record:
    try:
        entry.parse_http("all")
        sent = entry.http_content_type if entry.is_http else entry.headers.get("Content-Type")
        kind = (entry.headers.get("WARC-Identified-Payload-Type") or sent or "").partition(";")[0].strip().lower()
        if kind not in _HTML and kind != "text/plain":
            return Record(url, reason="not_text")
        if entry.is_http and not 200 <= (entry.http_headers.status_code or 200) < 300:
            return Record(url, reason="no_main_text")
        body = entry.reader.read(limit + 1)
    except OSError:
        return Record(url, reason="unreadable")
    if len(body) > limit:
        return Record(url, reason="too_large")
    return Record(url, body, html=kind in _HTML and entry.record_type != WarcRecordType.conversion)


def _find(file: BinaryIO, pattern: re.Pattern[bytes], position: int) -> int | None:
    while True:
        file.seek(position)
        block = file.read(_BLOCK + 16)
        if match := pattern.search(block):
            return position + match.start()
        if len(block) <= _BLOCK:
            return None
        position += _BLOCK
