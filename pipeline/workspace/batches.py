"""batch.json: the files of one ingestion, in parts."""

from functools import cached_property
from typing import Literal

from pydantic import BaseModel

from pipeline.workspace.storage import fingerprint


class Slice(BaseModel, frozen=True):
    """A stretch of a large file. In bytes, it is the lines that start in it."""

    unit: Literal["bytes", "records"]
    start: int
    stop: int | None  # None reads to the end


class Source(BaseModel, frozen=True):
    """An input file as it was when it was listed, or a slice of one."""

    uri: str
    size: int
    version: str  # differs if the file may have changed
    index: int = 0  # its place in its batch, which goes into document ids
    slice: Slice | None = None

    def is_as(self, other: "Source") -> bool:
        return (self.size, self.version) == (other.size, other.version)

    @property
    def opens_file(self) -> bool:
        return self.slice is None or self.slice.start == 0


class Batch(BaseModel, frozen=True):
    number: int
    inputs: list[str]
    parts: list[list[Source]]

    @cached_property
    def files(self) -> list[Source]:
        """Each file once."""
        return list({source.index: source for part in self.parts for source in part}.values())

    @cached_property
    def fingerprints(self) -> dict[int, str]:
        """Of each part that has sources. `fetch` sees to it that a file's content never changes within a batch."""
        return {
            number: fingerprint([(s.index, s.size, s.slice and s.slice.model_dump()) for s in sources])
            for number, sources in enumerate(self.parts)
            if sources
        }
