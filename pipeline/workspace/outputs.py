"""What one step stored for one part. Its manifest is written last, and output without one does not exist."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.errors import WenmaiError
from pipeline.workspace.storage import checksum, is_whole, read_json, replacing, write_json


@dataclass(frozen=True)
class Output:
    folder: Path
    part: int
    fingerprint: str  # covers all that changes a row's values
    gate: str = ""  # covers all that changes which rows need values

    def file(self, suffix: str = "parquet") -> Path:
        return self.folder / f"{self.part:05}-{self.fingerprint}.{suffix}"

    def manifest(self) -> dict[str, Any] | None:
        """The manifest, if it is there and its files have the sizes that it records."""
        manifest = read_json(self.file("json"))
        files = {self.file(suffix).name: recorded for suffix, recorded in (manifest or {}).get("files", {}).items()}
        return manifest if is_whole(self.folder, files) else None

    def required_manifest(self) -> dict[str, Any]:
        manifest = self.manifest()
        if manifest is None:
            raise WenmaiError(f"{self.file('*')} is missing or cut short. Run again to rebuild it.")
        return manifest

    def done(self) -> bool:
        manifest = self.manifest()
        return manifest is not None and manifest["gate"] == self.gate

    def read(self, columns: list[str] | None = None) -> pa.Table:
        with pq.ParquetFile(self.file()) as file:
            return file.read(columns, use_threads=False)

    def write(self, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
        """Write a row group for each table, so that readers can take one at a time."""
        labels = [name for name in ("reason", "source") if name in schema.names]
        with (
            replacing(self.file()) as temporary,
            pq.ParquetWriter(temporary, schema, compression="zstd", use_dictionary=labels) as writer,
        ):
            for table in tables:
                writer.write_table(table)

    def commit(self, suffixes: Iterable[str] = ("parquet",), **counts: Any) -> dict[str, Any]:
        files = {s: {"bytes": self.file(s).stat().st_size, "sha256": checksum(self.file(s))} for s in suffixes}
        manifest = {"gate": self.gate, "files": files, **counts}
        write_json(self.file("json"), manifest)
        return manifest
