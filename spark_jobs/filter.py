"""Measures every document that has text."""

from functools import partial

from pipeline.filter.lists import Lists
from pipeline.filter.measure import SCHEMA, measure
from pipeline.job import Job
from pipeline.tokens.enough import require_enough
from spark_jobs.tasks import score


def run(job: Job) -> str | None:
    settings = job.settings.filter
    outcome = score(
        job,
        "filter",
        "extract",
        SCHEMA,
        partial(measure, lists=Lists.of(settings), language_model=settings.language_model),
    )
    require_enough(job, "filter")
    return outcome
