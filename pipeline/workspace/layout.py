"""A workspace's folders, and the little state that it remembers."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel
from upath import UPath

from pipeline.errors import UsageError, WenmaiError
from pipeline.workspace import vital
from pipeline.workspace.batches import Batch
from pipeline.workspace.lock import CLAIM, LOCK
from pipeline.workspace.storage import MANIFEST, UNFINISHED, Place, at_once, names_in

FORMAT = 4

# A job looks at its batches dozens of times, and one may list 100,000 files.
_parse_batch = lru_cache(maxsize=64)(Batch.model_validate_json)


class Pin(BaseModel):
    """The fitted model in use, what the user had asked for when it was fitted, and how many batches there were."""

    fingerprint: str
    asked: str
    batches: int


class Takedown(BaseModel, frozen=True):
    kind: Literal["url", "domain"]
    target: str  # as `pipeline.takedown.targets` spells it
    purge: bool = False

    @property
    def name(self) -> str:
        return f"{self.kind} {self.target}"


class State(BaseModel):
    """workspace.json"""

    format: int = FORMAT
    settings: dict[str, dict[str, Any]] = {}
    reference: list[str] = []
    models: dict[str, Pin] = {}
    refits: int = 0
    accepted: list[int] = []  # releases that the gate held, and that someone let through
    takedowns: list[Takedown] = []
    taken_down: str = ""  # the fingerprint of the signatures of what the takedowns have named so far
    purged: str = ""  # the fingerprint of the lists of erased documents, once the releases are rid of those too
    seconds: dict[str, float] = {}  # how long each stage took when it last had work


@dataclass(frozen=True)
class Workspace:
    root: Place

    @classmethod
    def at(cls, out: str) -> Workspace:
        scheme, _, rest = out.removeprefix("file://").rpartition("://")
        if not scheme:
            return cls(Path(rest).expanduser().resolve())
        if scheme not in ("s3", "s3a") or not rest.strip("/"):
            raise UsageError(f"A workspace is a folder or s3://BUCKET/PREFIX, and {out} is neither.")
        # Other processes write to it, so no listing is remembered.
        return cls(UPath(f"s3://{rest.strip('/')}", use_listings_cache=False))

    @property
    def state_file(self) -> Place:
        return self.root / "workspace.json"

    def exists(self) -> bool:
        return vital.exists(self.state_file)

    def require(self) -> None:
        if not self.exists():
            raise UsageError(f"{self.root} is not a workspace. `wenmai corpus INPUT --out {self.root}` makes one.")
        self.state()  # raises if the format is another

    def require_usable(self) -> None:
        """Refuse a place that is neither a workspace nor free to become one."""
        if self.root.is_file():
            raise UsageError(f"{self.root} is a file. A workspace is a folder.")
        # A job that starts at the same moment writes workspace.json first, so that is looked for last.
        others = [name for name in names_in(self.root) if name not in (LOCK, CLAIM) and not _is_unfinished(name)]
        if others and not self.exists():
            raise UsageError(f"{self.root} holds other files. Name a workspace, or a new or empty folder.")
        self.state()  # raises if the format is another

    def state(self) -> State:
        stored = vital.read(self.state_file)
        if stored is None:
            return State()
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
            vital.write(self.state_file, state.model_dump())

    def batch(self, number: int) -> Place:
        return self.root / "batches" / f"{number:04}"

    def batch_file(self, number: int) -> Place:
        return self.batch(number) / "batch.json"

    def batches(self) -> list[Batch]:
        found = []
        for number in self.numbered("batches"):
            if batch := vital.read(self.batch_file(number), _parse_batch):
                found.append(batch)
            elif "extract" in names_in(self.batch(number)):
                raise WenmaiError(f"{self.batch_file(number)} and its copy are gone. Restore one from a backup.")
        return found

    def store_batch(self, batch: Batch) -> None:
        vital.write(self.batch_file(batch.number), batch.model_dump())

    def model(self, fingerprint: str) -> Place:
        return self.root / "models" / fingerprint

    def release(self, number: int) -> Place:
        return self.root / "releases" / str(number)

    def releases(self) -> list[int]:
        """The finished releases, oldest first."""
        numbers = self.numbered("releases")
        finished = at_once(lambda number: vital.exists(self.release(number) / MANIFEST), numbers, self.root)
        return [number for number, is_finished in zip(numbers, finished, strict=True) if is_finished]

    def manifest(self, release: int) -> dict[str, Any]:
        manifest = vital.read(self.release(release) / MANIFEST)
        if manifest is None:
            known = ", ".join(map(str, self.releases())) or "none yet"
            raise UsageError(f"There is no release {release}. The releases are {known}.")
        return manifest

    def shards(self, release: int) -> Place:
        return self.release(release) / "shards"

    def annotations(self, release: int) -> Place:
        return self.release(release) / "annotations"

    @property
    def takedowns(self) -> Place:
        return self.root / "takedowns"

    @property
    def erased(self) -> Place:
        return self.takedowns / "erased"

    def run(self, name: str) -> Place:
        return self.root / "runs" / name

    def runs(self) -> list[str]:
        return [name for name in names_in(self.root / "runs") if (self.run(name) / "run.json").is_file()]

    def numbered(self, folder: str) -> list[int]:
        """What `batches` or `releases` holds, finished or not."""
        return sorted(int(name) for name in names_in(self.root / folder) if name.isdecimal())


def _is_unfinished(name: str) -> bool:
    return name.lstrip(".").startswith(("workspace.json.", "claim.")) and name.endswith(UNFINISHED)
