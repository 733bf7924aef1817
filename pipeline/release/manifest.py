"""Puts a release together. It exists once its manifest does, and only a purge changes it after that."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from pipeline.crawl import planning
from pipeline.errors import WenmaiError
from pipeline.graph import STAGES, stages_until
from pipeline.job import Job
from pipeline.progress import log
from pipeline.release import alerts, corpus, examples, gate, report, statistics
from pipeline.release.examples import Examples
from pipeline.release.linking import Stored, link
from pipeline.settings.sections import PER_CALL
from pipeline.workspace import models, vital
from pipeline.workspace.batches import coverage
from pipeline.workspace.parts import Part, ask
from pipeline.workspace.storage import MANIFEST, Place, damaged, delete, fingerprint
from pipeline.workspace.tables import write_tables

_MANIFESTS_AT_ONCE = 256


def current(job: Job, parts: Sequence[Part]) -> int | None:
    """The newest release, if it is whole and is what these parts and settings would give."""
    for number in job.workspace.releases()[-1:]:
        manifest = job.workspace.manifest(number)
        if manifest["fingerprint"] == _fingerprint(job, parts) and not damaged(
            job.workspace.release(number), manifest["files"]
        ):
            return number
    return None


def require_current(job: Job, parts: Sequence[Part]) -> int:
    number = current(job, parts)
    if number is None:
        raise WenmaiError("The stage release has not run with the present settings. Run it first.")
    return number


def require_models(job: Job) -> dict[str, str]:
    return {s.name: models.require(job, s.name).fingerprint for s in stages_until("release") if s.makes == "model"}


@dataclass(frozen=True)
class Gathered:
    """What the parts' `release` manifests add up to."""

    files: Stored
    counts: dict[str, Any]
    statistics: dict[str, Any]
    examples: Examples

    @classmethod
    def of(cls, parts: Sequence[Part]) -> Gathered:
        files: Stored = {}
        shown: Examples = {}
        tallies: dict[str, Counter[str]] = {}
        records, kept_after, dropped = 0, Counter[str](), Counter[str]()
        for part, summary in _summaries(parts):
            records += summary["counts"]["records"]
            kept_after.update(summary["counts"]["kept_after"])
            dropped.update(summary["counts"]["dropped"])
            statistics.add(tallies, summary["statistics"])
            shown = examples.merge(shown, summary["examples"])
            ((name, entry),) = summary["files"].items()
            if entry["documents"]:
                files[corpus.file_name(part.name)] = (part.outputs["release"].folder / name, entry)
        by_reason, kept = dict(dropped.most_common()), kept_after["quality"]
        counts = {"records": records, "kept": kept, "dropped": by_reason, "kept_after": dict(kept_after)}
        return cls(files, counts, statistics.finished(tallies), shown)


def assemble(job: Job, parts: Sequence[Part], gathered: Gathered) -> str:
    workspace, state, counts = job.workspace, job.workspace.state(), gathered.counts
    batches, accepted = workspace.batches(), gate.last_accepted(workspace)
    previous = next(map(workspace.manifest, workspace.releases()[-1:]), None)
    number = previous["release"] + 1 if previous else 1
    folder = workspace.release(number)
    delete(folder)
    files = link(folder, gathered.files)
    manifest: dict[str, Any] = {
        "release": number,
        "fingerprint": _fingerprint(job, parts),
        "created": now(),
        "wenmai": version("wenmai"),
        "counts": counts,
        "warnings": [*alerts.outgrown(state, files), *planning.left_out(batches)],
        "settings": job.settings.model_dump(exclude=set(PER_CALL)),
        "models": require_models(job),
        "fits": {name: models.require(job, name).summary for name in ("calibration", "classifier")},
        "statistics": gathered.statistics,
        "seconds": {name: state.seconds[name] for name in STAGES if name in state.seconds},
        "previous": previous and {key: previous[key] for key in ("release", "counts", "settings")},
        "reference": state.reference,
        "takedowns": [takedown.model_dump() for takedown in state.takedowns],
        "purges": [],
        "batches": batches[-1].number,
        "crawls": coverage(batches),
        "inputs": [{"batch": b.number, "uri": s.uri, "bytes": s.size} for b in batches for s in b.files],
        "files": files,
    }
    manifest["warnings"] += alerts.sharp_changes(previous, manifest) if previous else []
    manifest["gate"] = list(
        gate.breaches(workspace.manifest(accepted) if accepted else None, manifest, job.settings.gate)
    )
    seal(folder, manifest, gathered.examples)
    for warning in filter(None, [*manifest["warnings"], gate.held(workspace, number)]):
        log.warning("%s", warning)
    return f"release {number}, kept {counts['kept']:,} of {counts['records']:,}"


def seal(folder: Place, manifest: dict[str, Any], shown: Examples) -> None:
    if not manifest["files"]:  # readers still find the columns
        write_tables(folder / "corpus/empty.parquet", corpus.SCHEMA, [corpus.SCHEMA.empty_table()])
    report.write(folder, manifest, shown)
    vital.write(folder / MANIFEST, manifest)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _summaries(parts: Sequence[Part]) -> Iterator[tuple[Part, dict[str, Any]]]:
    for start in range(0, len(parts), _MANIFESTS_AT_ONCE):
        yield from ask(
            parts[start : start + _MANIFESTS_AT_ONCE], lambda p: (p, p.outputs["release"].required_manifest())
        )


def _fingerprint(job: Job, parts: Sequence[Part]) -> str:
    # Shards lie inside the release, so other shards need another release. So does another verdict of the gate.
    settings = job.settings.model_dump(include={"tokenize", "tokenizer", "gate"}), job.workspace.state().refits
    batches = len(job.workspace.batches())  # the last may have lost all its parts to `crawl.skip`
    return fingerprint([part.outputs["release"].fingerprint for part in parts], settings, batches)
