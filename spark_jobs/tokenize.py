"""Writes each part's shards, and gathers them under the release."""

from functools import partial

from pipeline.job import Job
from pipeline.release.manifest import require_current
from pipeline.tokens import shards
from pipeline.workspace import models
from pipeline.workspace.parts import parts_of
from pipeline.workspace.storage import MANIFEST, is_whole, read_json
from spark_jobs.tasks import each


def run(job: Job) -> str | None:
    parts = parts_of(job)
    folder = job.workspace.shards(require_current(job, parts))
    stored = read_json(folder / MANIFEST)
    if stored and is_whole(folder, stored["files"]):
        return None
    tokenizer = models.require(job, "tokenizer")
    written = each(job, "tokenize", parts, partial(shards.write_part, tokenizer=tokenizer))
    manifest = shards.assemble(folder, list(zip(parts, written, strict=True)), tokenizer)
    return ", ".join(f"{manifest[split]['tokens']:,} {split} tokens" for split in shards.SPLITS)
