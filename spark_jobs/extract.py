"""Streams each part's files into its documents table."""

from collections import Counter

from pipeline.extract.documents import warn_unreadable
from pipeline.extract.storing import extract_part
from pipeline.job import Job
from pipeline.workspace.parts import parts_of, pending
from spark_jobs.tasks import each


def run(job: Job) -> str | None:
    batches = {batch.number: batch for batch in job.workspace.batches()}
    work = [(part, batches[part.batch].parts[part.number]) for part in pending(parts_of(job), "extract")]
    results = each(job, "extract", work, lambda item: extract_part(*item))
    warn_unreadable(sum((unreadable for _, unreadable in results), Counter()))
    return f"read {sum(records for records, _ in results):,} records" if results else None
