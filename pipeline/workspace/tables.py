"""Parquet files, with a checksum on each page so that damage is never read as data."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from pipeline.errors import WenmaiError
from pipeline.workspace.storage import Place, read_bytes, replacing

_SMALL = 1 << 20


def write_tables(path: Place, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    """A row group for each table, so that readers can take one at a time."""
    options = {
        "use_dictionary": [name for name in ("reason", "source") if name in schema.names],
        "compression": "none" if "signature" in schema.names else "zstd",  # hashes do not compress
        "write_statistics": False,  # they would hold whole documents
        "write_page_checksum": True,
    }
    with replacing(path) as temporary, pq.ParquetWriter(temporary, schema, **options) as writer:
        for table in tables:
            writer.write_table(table)


@contextmanager
def opened(path: Place) -> Iterator[pq.ParquetFile]:
    try:
        with (
            nullcontext(path) if isinstance(path, Path) else _open_remote(path) as source,
            pq.ParquetFile(source, page_checksum_verification=True, pre_buffer=False) as file,
        ):
            yield file
    except (pa.ArrowInvalid, OSError) as error:
        if type(error) not in (pa.ArrowInvalid, OSError) or getattr(error, "errno", None):  # the disk or the network
            raise
        raise WenmaiError(f"{path} is damaged. Delete it, and run `wenmai corpus` to rebuild it.") from None


def _open_remote(path: UPath) -> Any:
    """Only the wanted columns are fetched, unless one request for the whole file is quicker."""
    size = path.stat().st_size
    if size < _SMALL:
        return pa.BufferReader(read_bytes(path))
    return path.fs.open(path.path, "rb", cache_type="none", size=size)


def read_table(path: Place, columns: list[str] | None = None) -> pa.Table:
    with opened(path) as file:
        return file.read(columns, use_threads=False)


def row_groups(path: Place, columns: list[str] | None = None) -> Iterator[pa.Table]:
    with opened(path) as file:
        for group in range(file.num_row_groups):
            yield file.read_row_group(group, columns, use_threads=False)
