"""Parquet, of which only the needed columns are read."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.readers.record import Record
from pipeline.readers.rows import FIELDS, NoTextField, field_name, has_text_field


def parquet_rows(file: BinaryIO) -> Iterator[Any]:
    try:
        table = pq.ParquetFile(file)
        names = table.schema_arrow.names
        if not has_text_field(names):
            raise NoTextField(names)
        for batch in table.iter_batches(256, columns=[name for name in names if field_name(name) in FIELDS]):
            yield from batch.to_pylist()
    except (pa.ArrowInvalid, OSError) as error:
        if getattr(error, "errno", None):  # the disk or the network failed, not the file
            raise
        yield Record(reason="unreadable")
