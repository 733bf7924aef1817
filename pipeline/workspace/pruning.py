"""Which releases and files a workspace can do without."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pipeline.job import Job
from pipeline.release import gate
from pipeline.workspace import runs, vital
from pipeline.workspace.layout import Workspace
from pipeline.workspace.parts import ask, parts_of
from pipeline.workspace.storage import MANIFEST, Place, at_once, delete, names_in, read_manifest, size_of, sizes_under


@dataclass(frozen=True)
class Pruning:
    workspace: Workspace
    releases: list[int]
    spared: dict[int, list[str]]  # old releases, with the runs that pin them
    leftovers: list[Place]  # files and folders of earlier settings and models

    @classmethod
    def of(cls, job: Job, keep: int) -> Pruning:
        """`job` has the settings that the workspace remembers. The caller holds the lock."""
        workspace = job.workspace
        finished, pins = workspace.releases(), runs.pins(workspace)
        in_use = gate.last_accepted(workspace)
        spared = {n: [name for name in pins if pins[name] == n] for n in finished[:-keep] if n in pins.values()}
        releases = [number for number in finished[:-keep] if number not in spared and number != in_use]
        staying = [number for number in finished if number not in releases]
        unfinished = [workspace.release(number) for number in workspace.numbered("releases") if number not in finished]
        unused = [*_outputs(job), *_shards(workspace, max(finished, default=0)), *_models(workspace, staying)]
        return cls(workspace, releases, spared, unfinished + unused)

    def frees(self) -> int:
        """In bytes. A file with hard links is freed only if all of them go."""
        places = [*map(self.workspace.release, self.releases), *self.leftovers]
        inside = {place / name for place in places for name in sizes_under(place)}
        files = [*inside, *(place for place in places if place not in inside and place.is_file())]
        if not isinstance(self.workspace.root, Path):
            return sum(size or 0 for size in at_once(size_of, files, self.workspace.root))
        going = Counter((stat.st_ino, stat.st_nlink, stat.st_size) for stat in (file.stat() for file in files))
        return sum(size for (_, links, size), count in going.items() if count == links)

    def carry_out(self) -> None:
        """Manifests go first, so that a kill leaves nothing that seems whole."""
        for number in self.releases:
            vital.forget(self.workspace.release(number) / MANIFEST)
            delete(self.workspace.release(number))
        manifests = [place for place in self.leftovers if place.suffix == ".json"]
        for places in (manifests, self.leftovers):
            at_once(delete, places, self.workspace.root)


def _outputs(job: Job) -> Iterator[Place]:
    """A part's outputs of other fingerprints, in each step that is done under the present ones."""
    current: dict[tuple[Place, str], set[str]] = {}  # by folder and part, the names in use
    manifests = ask(parts_of(job), lambda part: {output: output.manifest() for output in part.outputs.values()})
    for output, manifest in (item for own in manifests for item in own.items()):
        if manifest:
            current[output.folder, f"{output.part:05}"] = set(map(_stem, (output.file().name, *manifest["files"])))
    for folder in {folder for folder, _ in current}:
        for name in names_in(folder):
            in_use = current.get((folder, name.partition("-")[0]))
            if in_use and _stem(name) not in in_use:
                yield folder / name


def _shards(workspace: Workspace, newest: int) -> Iterator[Place]:
    """The batches' shards that the newest release does not use. Older releases have their own links."""
    if shards := read_manifest(workspace.shards(newest) / MANIFEST):
        used = {entry["sha256"] for entry in shards["files"].values()}
        for folder in (workspace.batch(number) / "tokenize" for number in workspace.numbered("batches")):
            paths = [folder / name for name in names_in(folder) if name.endswith(".json")]
            for path, manifest in zip(paths, at_once(read_manifest, paths, folder), strict=True):
                if manifest and used.isdisjoint(entry["sha256"] for entry in manifest["files"].values()):
                    yield from (path, *(folder / name for name in manifest["files"] if (folder / name).exists()))


def _models(workspace: Workspace, staying: list[int]) -> Iterator[Place]:
    used = {pin.fingerprint for pin in workspace.state().models.values()}
    for number in staying:
        used |= {*workspace.manifest(number)["models"].values()}
        used.add((read_manifest(workspace.shards(number) / MANIFEST) or {}).get("tokenizer", ""))
    for name in names_in(workspace.root / "models"):
        if name not in used and (workspace.model(name) / MANIFEST).exists():  # an unfinished fit can be resumed
            yield from (workspace.model(name) / MANIFEST, workspace.model(name))


def _stem(name: str) -> str:
    return name.partition(".")[0]
