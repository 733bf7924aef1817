"""Finds the Chinese records of a batch's WARC files in the columnar index.

The index is sorted by URL, so one WARC file's records lie all over it. A first pass takes them from each file of the
index, and a second gathers them by WARC file. Both store their results, so neither is repeated after a failure.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipeline.crawl import catalogue
from pipeline.crawl.client import Client, Unavailable
from pipeline.crawl.remote import Ranges
from pipeline.errors import UsageError
from pipeline.sampling import digest
from pipeline.settings.sections import Crawl
from pipeline.workspace.batches import Source
from pipeline.workspace.storage import Place, replacing
from pipeline.workspace.tables import opened, read_table

SCHEMA = pa.schema({"file": pa.int32(), "offset": pa.int64(), "length": pa.int64()})  # `file` is a source's index
FILES_IN_GROUP = 256
_LANGUAGES, _FILE, _OFFSET, _LENGTH = COLUMNS = (
    "content_languages",
    "warc_filename",
    "warc_record_offset",
    "warc_record_length",
)
_CHINESE = "zho"
_ROWS_IN_GROUP = 4096
_MOST_GAP, _MOST_REQUEST = 256 << 10, 16 << 20


def tables_of(crawl: str, settings: Crawl) -> list[str]:
    found = [path for path in catalogue.paths(crawl, "cc-index-table", settings) if "/subset=warc/" in path]
    if not found:
        raise UsageError(f"The index of {crawl} lists no pages. Use crawl.source=warc.")
    return found


def require_labels(crawl: str, settings: Crawl) -> None:
    _open(Client(settings), tables_of(crawl, settings)[0])


def _open(client: Client, path: str) -> pq.ParquetFile:
    try:
        file = pq.ParquetFile(Ranges(client, path), pre_buffer=False)
    except pa.ArrowInvalid:
        raise Unavailable(f"{client.url(path)} is no Parquet file.") from None
    if missing := set(COLUMNS) - set(file.schema_arrow.names):
        raise UsageError(
            f"The index has no {min(missing)}, as in crawls before CC-MAIN-2018-39. Use crawl.source=warc."
        )
    return file


@dataclass(frozen=True)
class Locations:
    """Where a batch keeps what it has found."""

    folder: Place

    def found_in(self, table: str) -> Place:
        return self.folder / "found" / f"{digest(table):016x}.parquet"

    def group(self, number: int) -> Place:
        return self.folder / f"{number:05}.parquet"

    def scan(self, client: Client, table: str, wanted: pa.Table) -> None:
        """`wanted` has the `path` and `file` of the sources."""
        file, pieces = _open(client, table), [SCHEMA.empty_table()]
        for group in range(file.num_row_groups):
            if _may_hold_chinese(file, group):
                languages = file.read_row_group(group, [_LANGUAGES], use_threads=False)[_LANGUAGES]
                chinese = pc.match_substring(languages, _CHINESE).fill_null(False)
                if pc.any(chinese).as_py():
                    rows = file.read_row_group(group, COLUMNS[1:], use_threads=False).filter(chinese)
                    files = wanted["file"].take(pc.index_in(rows[_FILE], wanted["path"]))
                    pieces.append(
                        pa.table([files, rows[_OFFSET], rows[_LENGTH]], SCHEMA.names).cast(SCHEMA).drop_null()
                    )
        _write(pa.concat_tables(pieces), self.found_in(table))

    def gather(self, number: int, tables: list[str]) -> None:
        first, pieces = number * FILES_IN_GROUP, [SCHEMA.empty_table()]
        for table in tables:
            with opened(self.found_in(table)) as file:
                bounds = (file.metadata.row_group(group).column(0).statistics for group in range(file.num_row_groups))
                near = [g for g, s in enumerate(bounds) if s and s.max >= first and s.min < first + FILES_IN_GROUP]
                rows = file.read_row_groups(near, use_threads=False)
            pieces.append(rows.filter(rows["file"].to_numpy() // FILES_IN_GROUP == number))
        _write(pa.concat_tables(pieces), self.group(number))

    def records_of(self, source: Source) -> np.ndarray:
        """A row of start and stop for each, in order."""
        rows = read_table(self.group(source.index // FILES_IN_GROUP)).filter(pc.field("file") == source.index)
        starts = rows["offset"].to_numpy()
        return np.unique(np.stack([starts, starts + rows["length"].to_numpy()], axis=1), axis=0)


def merged(records: np.ndarray) -> Iterator[np.ndarray]:
    """Runs of records that lie close enough to be fetched in one request."""
    first = 0
    for at in range(1, len(records) + 1):
        if (
            at == len(records)
            or records[at, 0] - records[at - 1, 1] > _MOST_GAP
            or records[at, 1] - records[first, 0] > _MOST_REQUEST
        ):
            yield records[first:at]
            first = at


def _may_hold_chinese(file: pq.ParquetFile, group: int) -> bool:
    """A label may name Chinese second, as in `eng,zho`, so only a group with one label, or none, can be ruled out."""
    column = file.metadata.row_group(group).column(file.schema.names.index(_LANGUAGES))
    known = column.statistics
    if known is None:
        return True
    if not known.has_min_max:
        return known.null_count != column.num_values
    return known.min != known.max or _CHINESE in known.min


def _write(table: pa.Table, path: Place) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        pq.write_table(table.sort_by("file"), file, _ROWS_IN_GROUP, compression="zstd", write_page_checksum=True)
