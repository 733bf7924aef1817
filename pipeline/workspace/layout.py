"""A workspace's folders, and the little state that it remembers."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from pipeline.errors import UsageError
from pipeline.workspace.lock import LOCK
from pipeline.workspace.storage import MANIFEST, read_json, write_json

FORMAT = 1


class Source(BaseModel, frozen=True):
    """An input file as it was when it was listed."""

    uri: str
    size: int
    version: str  # differs once the file has changed
    index: int = 0  # its place in its batch, which goes into document ids


class Batch(BaseModel):
    """One ingestion, as `fetch` planned it."""

    number: int
    inputs: list[str]
    parts: list[list[Source]]


class Pin(BaseModel):
    """The fitted model in use, and what the user had asked for when it was fitted."""

    fingerprint: str
    asked: str


class State(BaseModel):
    """workspace.json"""

    format: int = FORMAT
    settings: dict[str, dict[str, Any]] = {}
    reference: list[str] = []
    models: dict[str, Pin] = {}
    refits: int = 0
    seconds: dict[str, float] = {}  # how long each stage took when it last had work


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def at(cls, out: str) -> "Workspace":
        if "://" in out:
            raise UsageError(f"A workspace must be a folder on a mounted file system, and {out} is not.")
        return cls(Path(out).expanduser().resolve())

    def exists(self) -> bool:
        return (self.root / "workspace.json").is_file()

    def require(self) -> None:
        if not self.exists():
            raise UsageError(f"{self.root} is not a workspace. `wenmai corpus INPUT --out {self.root}` makes one.")

    def require_usable(self) -> None:
        """Refuse a place that is neither a workspace nor free to become one."""
        if self.exists() or not self.root.exists():
            self.state()  # raises if the format is another
            return
        if not self.root.is_dir():
            raise UsageError(f"{self.root} is a file. A workspace is a folder.")
        if any(path.name != LOCK and not path.name.startswith(".workspace.json.") for path in self.root.iterdir()):
            raise UsageError(f"{self.root} holds other files. Name a workspace, or a new or empty folder.")

    def state(self) -> State:
        stored = read_json(self.root / "workspace.json") if self.exists() else {"format": FORMAT}
        version = stored.get("format") if isinstance(stored, dict) else None
        if version != FORMAT:
            raise UsageError(f"{self.root} has format {version}, and this version of Wenmai reads format {FORMAT}.")
        return State.model_validate(stored)

    @contextmanager
    def amending(self) -> Iterator[State]:
        """Yield the state, and store it if the block changed it. The caller holds the lock."""
        state = self.state()
        before = state.model_copy(deep=True)
        yield state
        if state != before or not self.exists():
            write_json(self.root / "workspace.json", state.model_dump())

    def batch(self, number: int) -> Path:
        return self.root / "batches" / f"{number:04}"

    def batches(self) -> list[Batch]:
        found = (Batch.model_validate(read_json(path)) for path in self.root.glob("batches/*/batch.json"))
        return sorted(found, key=lambda batch: batch.number)

    def store_batch(self, batch: Batch) -> None:
        write_json(self.batch(batch.number) / "batch.json", batch.model_dump())

    def model(self, fingerprint: str) -> Path:
        return self.root / "models" / fingerprint

    def release(self, number: int) -> Path:
        return self.root / "releases" / str(number)

    def releases(self) -> list[int]:
        """The finished releases, oldest first."""
        names = (path.parent.name for path in self.root.glob(f"releases/*/{MANIFEST}"))
        return sorted(int(name) for name in names if name.isdecimal())

    def shards(self, release: int) -> Path:
        return self.release(release) / "shards"

    def run(self, name: str) -> Path:
        return self.root / "runs" / name

    def runs(self) -> list[str]:
        return sorted(path.parent.name for path in self.root.glob("runs/*/run.json"))
