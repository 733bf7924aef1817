"""Measures how much of any evaluation example each of dedup's survivors holds."""

from pipeline.decontaminate.examples import index_of
from pipeline.decontaminate.overlap import SCHEMA
from pipeline.job import Job
from spark_jobs.tasks import score


def run(job: Job) -> str | None:
    return score(job, "decontaminate", "dedup", SCHEMA, lambda: index_of(job.settings.decontaminate.tasks))
