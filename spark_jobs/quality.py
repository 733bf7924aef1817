"""Scores the documents that perplexity sampling keeps."""

from pipeline.job import Job
from pipeline.quality.classifier import load
from pipeline.quality.measure import SCHEMA, measure
from pipeline.workspace import models
from spark_jobs.tasks import score


def run(job: Job) -> str | None:
    models.require(job, "calibration")
    model = models.require(job, "classifier")
    return score(
        job, "quality", "perplexity", SCHEMA, lambda: lambda documents: measure(documents, load(model.local()))
    )
