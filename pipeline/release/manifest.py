"""Puts a release together. It exists once its manifest does, and is never changed after that."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import pyarrow.parquet as pq

from pipeline.errors import WenmaiError
from pipeline.graph import STAGES, stages_until
from pipeline.job import Job
from pipeline.release import report
from pipeline.release.corpus import SCHEMA
from pipeline.settings.sections import PER_CALL
from pipeline.workspace import models
from pipeline.workspace.outputs import Output
from pipeline.workspace.parts import DECIDING, Part
from pipeline.workspace.storage import MANIFEST, clear, fingerprint, is_whole, read_json, share, write_json


def current(job: Job, parts: Sequence[Part]) -> int | None:
    """The newest release, if it is whole and is what these parts and settings would give."""
    for number in job.workspace.releases()[-1:]:
        folder = job.workspace.release(number)
        manifest = read_json(folder / MANIFEST)
        if manifest["fingerprint"] == _fingerprint(job, parts) and is_whole(folder, manifest["files"]):
            return number
    return None


def require_current(job: Job, parts: Sequence[Part]) -> int:
    number = current(job, parts)
    if number is None:
        raise WenmaiError("The stage release has not run with the present settings. Run it first.")
    return number


def assemble(job: Job, written: Sequence[tuple[Part, Output, dict[str, Any]]], examples: report.Examples) -> str:
    number = max(job.workspace.releases(), default=0) + 1
    folder = job.workspace.release(number)
    clear(folder)
    files = {}
    records = 0
    kept_after, dropped = Counter(dict.fromkeys(DECIDING, 0)), Counter[str]()
    for part, output, counts in written:
        records += counts["records"]
        kept_after.update(counts["kept_after"])
        dropped.update(counts["dropped"])
        if counts["kept_after"]["quality"]:
            name = f"corpus/part-{part.name}.parquet"
            share(output.file(), folder / name)
            files[name] = output.required_manifest()["files"]["parquet"]
    if not files:  # readers still find the columns
        (folder / "corpus").mkdir()
        pq.write_table(SCHEMA.empty_table(), folder / "corpus/empty.parquet")

    fitted = [stage.name for stage in stages_until("release") if stage.makes == "model"]
    manifest = {
        "release": number,
        "fingerprint": _fingerprint(job, [part for part, _, _ in written]),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "wenmai": version("wenmai"),
        "counts": {
            "records": records,
            "kept": kept_after["quality"],
            "dropped": dict(dropped.most_common()),
            "kept_after": dict(kept_after),
        },
        "settings": job.settings.model_dump(exclude=set(PER_CALL)),
        "models": {name: models.require(job, name).fingerprint for name in fitted},
        "reference": job.workspace.state().reference,
        "inputs": [
            {"batch": part.batch, "uri": source.uri, "bytes": source.size}
            for part, _, _ in written
            for source in part.sources
        ],
        "files": files,
    }
    report.write(folder / "report.html", manifest, examples)
    write_json(folder / MANIFEST, manifest)
    return f"release {number}, kept {kept_after['quality']:,} of {records:,}"


def _fingerprint(job: Job, parts: Sequence[Part]) -> str:
    scored = [(part.outputs[s].fingerprint, part.outputs[s].gate) for part in parts for s in part.outputs]
    # Shards lie inside the release, so other shards need another release.
    shards = job.settings.model_dump(include={"tokenize", "tokenizer"}), job.workspace.state().refits
    return fingerprint(STAGES["release"].version, scored, job.settings.quality.thresholds(), shards)
