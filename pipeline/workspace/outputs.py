"""What one step stored for one part. Its manifest is written last, and output without one does not exist."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from pipeline.errors import WenmaiError
from pipeline.progress import log
from pipeline.workspace.storage import Place, damaged, describe, read_manifest, write_json
from pipeline.workspace.tables import read_table, write_tables


@dataclass(frozen=True)
class Output:
    folder: Place
    part: int
    fingerprint: str  # covers all that changes a row's values
    gate: str = ""  # covers all that changes which rows need values

    def file(self, suffix: str = "parquet") -> Place:
        return self.folder / f"{self.part:05}-{self.fingerprint}.{suffix}"

    def inspect(self) -> tuple[dict[str, Any] | None, list[str]]:
        """The manifest, if its files have the sizes that it records, and the names of those that do not."""
        manifest = read_manifest(self.file("json"))
        lost = damaged(self.folder, manifest["files"]) if manifest else []
        return None if lost else manifest, lost

    def manifest(self) -> dict[str, Any] | None:
        return self.inspect()[0]

    def required_manifest(self) -> dict[str, Any]:
        manifest = self.manifest()
        if manifest is None:
            raise WenmaiError(f"{self.file('*')} is missing or cut short. Run again to rebuild it.")
        return manifest

    def done(self, *, warn: bool = False) -> bool:
        manifest, lost = self.inspect()
        for name in lost if warn else ():
            log.warning("%s is missing or cut short, and is rebuilt.", self.folder / name)
        return manifest is not None and manifest["gate"] == self.gate

    def read(self, columns: list[str] | None = None) -> pa.Table:
        return read_table(self.file(), columns)

    def write(self, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
        write_tables(self.file(), schema, tables)

    def commit(self, suffixes: Iterable[str] = ("parquet",), **facts: Any) -> dict[str, Any]:
        """`files`, among the facts, lists files of other outputs in the folder that this one stands on."""
        own = {self.file(suffix).name: describe(self.file(suffix)) for suffix in suffixes}
        manifest = {"gate": self.gate, **facts, "files": facts.get("files", {}) | own}
        write_json(self.file("json"), manifest)
        return manifest

    def rewrite(self, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
        """Replace finished output. In between the manifest vouches for no size, so a kill leaves one or the other."""
        facts = self.commit((), **self.required_manifest() | {"files": {}})
        self.write(schema, tables)
        self.commit(**facts)
