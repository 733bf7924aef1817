"""Writes each part's kept documents, and gathers them into a release."""

from pipeline.job import Job
from pipeline.release import corpus, manifest, report
from pipeline.workspace.parts import parts_of
from spark_jobs.tasks import each, merged


def run(job: Job) -> str | None:
    parts = parts_of(job)
    if manifest.current(job, parts):
        return None
    written = each(job, "release", parts, corpus.write_part)
    examples = merged(job, "report", parts, report.examples_of, report.merge)
    return manifest.assemble(job, [(part, *result) for part, result in zip(parts, written, strict=True)], examples)
