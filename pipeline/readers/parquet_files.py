"""Parquet, of which only the needed columns are read."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.readers.record import Record
from pipeline.readers.rows import FIELDS, NoTextField, field_name, has_text_field


def parquet_rows(file: BinaryIO, start: int = 0, stop: int | None = None) -> Iterator[Any]:
    try:
        table = pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)  # a row group may be gigabytes
        names = table.schema_arrow.names
        if not has_text_field(names):
            raise NoTextField(names)
        ends = list(accumulate(table.metadata.row_group(group).num_rows for group in range(table.num_row_groups)))
        first, stop = bisect_right(ends, start), table.metadata.num_rows if stop is None else stop
        at = ends[first - 1] if first else 0
        columns = [name for name in names if field_name(name) in FIELDS]
        for batch in table.iter_batches(256, range(first, len(ends)), columns, use_threads=False):
            yield from batch[max(start - at, 0) : stop - at].to_pylist()
            if (at := at + len(batch)) >= stop:
                return
    except (pa.ArrowInvalid, OSError) as error:
        if getattr(error, "errno", None):  # the disk or the network failed, not the file
            raise
        yield Record(reason="unreadable")
