"""Scores the documents that are left after dedup, decontamination and takedowns."""

from pipeline.job import Job
from pipeline.perplexity.measure import SCHEMA, Scorer
from pipeline.workspace import models
from spark_jobs.tasks import score


def run(job: Job) -> str | None:
    models.require(job, "calibration")
    return score(job, "perplexity", "takedown", SCHEMA, lambda: Scorer.of(job))
