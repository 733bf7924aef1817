"""Writes each part's kept documents, and gathers them into a release."""

from functools import partial

from pipeline.job import Job
from pipeline.release import corpus, linking, manifest, report
from pipeline.workspace import models
from pipeline.workspace.parts import parts_of, pending
from spark_jobs.tasks import each


def run(job: Job) -> str | None:
    manifest.require_models(job)
    parts = parts_of(job)
    flipped = [flip["id"] for flip in models.require(job, "classifier").summary["flips"] if "id" in flip]
    mended = len(each(job, "release", pending(parts, "release"), partial(corpus.write_part, flipped=flipped)))
    gathered = manifest.Gathered.of(parts)
    for number in job.workspace.releases():
        folder, stored = job.workspace.release(number), job.workspace.manifest(number)
        mended += linking.mend([(folder, stored["files"])], gathered.files) + report.mend(folder, stored)
    if not manifest.current(job, parts):
        return manifest.assemble(job, parts, gathered)
    return "restored what was lost" if mended else None
