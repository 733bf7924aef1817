"""Measures every document that has text."""

from functools import partial

from pipeline.filter.measure import SCHEMA, measure
from pipeline.job import Job
from pipeline.tokens.enough import require_enough
from spark_jobs.tasks import score


def run(job: Job) -> str | None:
    language_model = job.settings.filter.language_model
    outcome = score(job, "filter", "extract", SCHEMA, partial(measure, language_model=language_model))
    require_enough(job, "filter")
    return outcome
