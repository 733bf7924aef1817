"""Measures every document that has text."""

from pipeline.filter import language
from pipeline.filter.lists import Lists
from pipeline.filter.measure import SCHEMA, measure
from pipeline.job import Job
from pipeline.scoring import Measure
from pipeline.tokens.enough import require_enough
from spark_jobs.tasks import score


def run(job: Job) -> str | None:
    def measuring() -> Measure:
        lists, own = Lists.of(job.settings.filter), language.stored(job)
        return lambda documents: measure(documents, lists, str(own.local() / language.FILE) if own else "")

    outcome = score(job, "filter", "extract", SCHEMA, measuring)
    require_enough(job, "filter")
    return outcome
