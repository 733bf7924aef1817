"""batch.json: the files of one ingestion, in parts."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel

from pipeline.workspace.storage import fingerprint

CRAWL_SCHEME = "commoncrawl://"  # before a path under `crawl.base_url`, so that a change of mirror repeats no file


class Slice(BaseModel, frozen=True):
    """A stretch of a large file. In bytes, it is the lines that start in it."""

    unit: Literal["bytes", "records"]
    start: int
    stop: int | None  # None reads to the end


class Source(BaseModel, frozen=True):
    """An input file as it was when it was listed, or a slice of one."""

    uri: str
    size: int
    version: str  # differs if the file may have changed. A crawl's files never do, and have the way to read them here
    index: int = 0  # its place in its batch, which goes into document ids
    slice: Slice | None = None

    @property
    def path(self) -> str:
        return self.uri.removeprefix(CRAWL_SCHEME)

    @property
    def crawl(self) -> str:
        """The name of the crawl that it belongs to, if any. The size of such a file is an estimate."""
        return self.path.split("/")[1] if self.uri.startswith(CRAWL_SCHEME) else ""

    def is_as(self, other: Source) -> bool:
        return (self.size, self.version) == (other.size, other.version)

    @property
    def opens_file(self) -> bool:
        return self.slice is None or self.slice.start == 0


class Scope(BaseModel, frozen=True):
    files: int  # that the crawl has
    whole: bool  # whether all were asked for


class Batch(BaseModel, frozen=True):
    number: int
    inputs: list[str]
    parts: list[list[Source]]
    crawls: dict[str, Scope] = {}
    skipped: list[str] = []  # paths of a crawl that were planned, and left out by `crawl.skip`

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


def coverage(batches: Sequence[Batch]) -> dict[str, dict[str, Any]]:
    """For each crawl, how many of its files the batches hold."""
    held = Counter(source.crawl for batch in batches for source in batch.files)
    totals = {name: scope.files for batch in batches for name, scope in batch.crawls.items()}
    return {name: {"files": held[name], "of": total, "complete": held[name] == total} for name, total in totals.items()}
