"""Bounded samples of the crawl, drawn on the executors, for the models that are fitted on it."""

from functools import partial

import pyarrow as pa

from pipeline.job import Job
from pipeline.quality.examples import crawl_samples
from pipeline.sampling import sample
from pipeline.workspace.parts import parts_of
from spark_jobs.tasks import merged


def sample_crawl(job: Job, label: str, characters: int) -> tuple[pa.Table, pa.Table]:
    """Of what is kept so far, and of the pages that the filter found to be junk."""
    return merged(
        job,
        label,
        parts_of(job),
        partial(crawl_samples, characters=characters),
        lambda a, b: (sample([a[0], b[0]], characters), sample([a[1], b[1]], characters // 2)),
    )


def sampled_from(job: Job) -> list[str]:
    """Identifies the documents that a sample is drawn from."""
    outputs = parts_of(job)[-1].outputs
    return [outputs[step].fingerprint for step in ("dedup", "decontaminate", "takedown") if step in outputs]
