"""Scores the documents that perplexity sampling keeps."""

from functools import partial

from pipeline.job import Job
from pipeline.quality.classifier import SCHEMA, measure
from pipeline.workspace import models
from spark_jobs.tasks import score


def run(job: Job) -> str | None:
    models.require(job, "calibration")
    return score(
        job, "quality", "perplexity", SCHEMA, partial(measure, folder=models.require(job, "classifier").folder)
    )
