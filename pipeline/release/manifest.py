"""Puts a release together. It exists once its manifest does, and only a purge changes it after that."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from pipeline.errors import WenmaiError
from pipeline.graph import stages_until
from pipeline.job import Job
from pipeline.progress import log
from pipeline.release import corpus, report
from pipeline.release.growth import outgrown
from pipeline.release.linking import Stored, link
from pipeline.settings.sections import PER_CALL
from pipeline.workspace import models, vital
from pipeline.workspace.parts import DECIDING, Part, ask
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


def gather(parts: Sequence[Part]) -> tuple[Stored, dict[str, Any], report.Examples]:
    """The files, counts and examples of all parts."""
    files: Stored = {}
    examples: report.Examples = {}
    records, kept_after, dropped = 0, Counter(dict.fromkeys(DECIDING, 0)), Counter[str]()
    for part, summary in _summaries(parts):
        records += summary["counts"]["records"]
        kept_after.update(summary["counts"]["kept_after"])
        dropped.update(summary["counts"]["dropped"])
        examples = report.merge(examples, summary["examples"])
        ((name, entry),) = summary["files"].items()
        if entry["documents"]:
            files[corpus.file_name(part.name)] = (part.outputs["release"].folder / name, entry)
    ran = {stage: count for stage, count in kept_after.items() if stage in parts[0].outputs}
    counts = {"records": records, "kept": ran["quality"], "dropped": dict(dropped.most_common()), "kept_after": ran}
    return files, counts, examples


def assemble(job: Job, parts: Sequence[Part], files: Stored, counts: dict[str, Any], examples: report.Examples) -> str:
    number = max(job.workspace.releases(), default=0) + 1
    folder, state = job.workspace.release(number), job.workspace.state()
    delete(folder)
    listed = link(folder, files)
    manifest: dict[str, Any] = {
        "release": number,
        "fingerprint": _fingerprint(job, parts),
        "created": now(),
        "wenmai": version("wenmai"),
        "counts": counts,
        "warnings": outgrown(state, listed),
        "settings": job.settings.model_dump(exclude=set(PER_CALL)),
        "models": require_models(job),
        "reference": state.reference,
        "takedowns": [takedown.model_dump() for takedown in state.takedowns],
        "purges": [],
        "inputs": [
            {"batch": b.number, "uri": s.uri, "bytes": s.size} for b in job.workspace.batches() for s in b.files
        ],
        "files": listed,
    }
    seal(folder, manifest, examples)
    for warning in manifest["warnings"]:
        log.warning("%s", warning)
    return f"release {number}, kept {counts['kept']:,} of {counts['records']:,}"


def seal(folder: Place, manifest: dict[str, Any], examples: report.Examples) -> None:
    if not manifest["files"]:  # readers still find the columns
        write_tables(folder / "corpus/empty.parquet", corpus.SCHEMA, [corpus.SCHEMA.empty_table()])
    report.write(folder, manifest, examples)
    vital.write(folder / MANIFEST, manifest)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _summaries(parts: Sequence[Part]) -> Iterator[tuple[Part, dict[str, Any]]]:
    for start in range(0, len(parts), _MANIFESTS_AT_ONCE):
        yield from ask(
            parts[start : start + _MANIFESTS_AT_ONCE], lambda p: (p, p.outputs["release"].required_manifest())
        )


def _fingerprint(job: Job, parts: Sequence[Part]) -> str:
    # Shards lie inside the release, so other shards need another release.
    shards = job.settings.model_dump(include={"tokenize", "tokenizer"}), job.workspace.state().refits
    return fingerprint([part.outputs["release"].fingerprint for part in parts], shards)
