"""The records of a crawl's file, in each of the three ways."""

import io
from collections.abc import Iterator
from typing import BinaryIO, cast

from pipeline.crawl.client import Client, Unavailable
from pipeline.crawl.index import Locations, merged
from pipeline.crawl.remote import Stream
from pipeline.readers.record import Record
from pipeline.readers.warc import read_warc
from pipeline.workspace.batches import Source

_GZIP = b"\x1f\x8b"


def read_crawl(client: Client, locations: Locations, source: Source, limit: int) -> Iterator[tuple[int, Record]]:
    """Each record, with a number that no other record of the file has."""
    if source.version != "index":
        yield from read_stream(client, source, limit)
        return
    for run in merged(locations.records_of(source)):
        first = int(run[0, 0])
        data = client.get(source.path, first, int(run[:, 1].max()))
        for start, stop in run.tolist():
            found = read_warc(io.BytesIO(data[start - first : stop - first]), limit)
            yield start, next(found, Record(reason="unreadable"))


def read_stream(client: Client, source: Source, limit: int) -> Iterator[tuple[int, Record]]:
    file = Stream(client, source.path)
    # A proxy's page of apology would otherwise pass for a file with one unreadable record.
    if not file.read(4).startswith((_GZIP, b"WARC")):
        raise Unavailable(f"{client.url(source.path)} is no WARC file.")
    return enumerate(read_warc(cast(BinaryIO, file), limit))
