"""Cuts a large file into slices, and reads one, so that the file is spread over many tasks.

Plain JSON Lines are cut by bytes, and Parquet by rows. Any other file can only be read from its start: its slices
are runs of records, and a worker that takes a later slice goes on from where it stopped.
"""

import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise
from typing import BinaryIO, Literal

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.errors import UsageError
from pipeline.readers.charset import encoding_of_file
from pipeline.readers.json_files import json_lines, prefix_of_rows
from pipeline.readers.kinds import HEAD, kind_of, open_raw, read, reporting
from pipeline.readers.parquet_files import parquet_rows
from pipeline.readers.record import Record
from pipeline.readers.rows import records
from pipeline.readers.text_files import WIKI_START
from pipeline.workspace.batches import Slice, Source

_SAMPLE = 8 << 20  # of a stream, whose records are counted to guess how many it has

# The stream that this process last read a slice of, and how many of its records are behind it.
_stopped: dict[tuple[str, str, int], tuple[int, Iterator[Record]]] = {}


def sliced(source: Source, size: float, stream_size: float, limit: int) -> list[Source]:
    """Slices of about `size` stored bytes, or `stream_size` where each worker has to read up to its own."""
    kind, compression = kind_of(source.uri)
    may_seek = kind in ("parquet", "json") and compression is None
    if source.size < 2 * (size if may_seek else stream_size) or kind == "html":
        return [source]
    unit: Literal["bytes", "records"] = "records"
    total = 0
    with open_raw(source.uri) as file, suppress(UsageError, pa.ArrowInvalid):  # extraction reports a bad file
        if may_seek and kind == "parquet":
            total = pq.ParquetFile(file).metadata.num_rows
        elif may_seek and _is_in_lines(file.read(HEAD)):
            unit, total = "bytes", source.size
        elif source.size >= 2 * stream_size:
            file.seek(0)
            head, size = file.read(_SAMPLE), stream_size
            total = sum(1 for _ in read(source.uri, limit, lambda _: io.BytesIO(head))) * source.size // len(head)
    count = min(round(source.size / size), total)
    bounds = [*(total * i // count for i in range(count)), None]
    pieces = [Slice(unit=unit, start=start, stop=stop) for start, stop in pairwise(bounds) if start is not None]
    return [source.model_copy(update={"slice": piece}) for piece in pieces] if count > 1 else [source]


def read_source(source: Source, limit: int) -> Iterator[tuple[int, Record]]:
    """Each record, with a number that no other record of the file has."""
    piece = source.slice
    if piece is None:
        return enumerate(read(source.uri, limit))
    seeks = piece.unit == "bytes" or kind_of(source.uri) == ("parquet", None)
    return enumerate(
        _by_seeking(source.uri, piece, limit) if seeks else _by_reading_on(source, piece, limit), piece.start
    )


def _is_in_lines(raw_head: bytes) -> bool:
    encoding = encoding_of_file(raw_head)
    head = raw_head.decode(encoding, "replace")
    return encoding != "utf-16" and "\n" in head and not WIKI_START.match(head) and prefix_of_rows(head) is None


def _by_seeking(uri: str, piece: Slice, limit: int) -> Iterator[Record]:
    with reporting(uri), open_raw(uri) as file:
        if piece.unit == "records":
            yield from records(parquet_rows(file, piece.start, piece.stop), limit)
            return
        encoding = encoding_of_file(file.read(HEAD))
        text = io.TextIOWrapper(io.BytesIO(_lines_that_start_in(file, piece, limit)), encoding, "surrogateescape")
        yield from records(json_lines(text, limit), limit)


def _lines_that_start_in(file: BinaryIO, piece: Slice, limit: int) -> bytes:
    start = file.seek(max(piece.start - 1, 0))  # the byte before tells whether a line starts here
    data = file.read(-1 if piece.stop is None else piece.stop - start)
    data = data.partition(b"\n")[2] if piece.start else data
    rest = b""
    # The last line is read to its end, or far enough to be known as too large.
    while data and not (rest or data).endswith(b"\n") and len(rest) <= 4 * limit and (block := file.read(HEAD)):
        rest += b"".join(block.partition(b"\n")[:2])
    return data + rest


def _by_reading_on(source: Source, piece: Slice, limit: int) -> Iterator[Record]:
    key = (source.uri, source.version, limit)
    behind, stream = _stopped.pop(key, (0, None))
    _stopped.clear()
    if stream is None or behind > piece.start:
        behind, stream = 0, read(source.uri, limit)
    yield from islice(stream, piece.start - behind, piece.stop and piece.stop - behind)
    if piece.stop:
        _stopped[key] = (piece.stop, stream)
