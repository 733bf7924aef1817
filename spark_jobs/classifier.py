"""Samples the crawl on the executors, and self-trains the classifier on the driver."""

from functools import partial
from pathlib import Path
from typing import Any

from pipeline import reference
from pipeline.job import Job
from pipeline.quality.examples import crawl_samples
from pipeline.sampling import sample
from pipeline.workspace import models
from pipeline.workspace.parts import parts_of
from spark_jobs.tasks import merged


def run(job: Job) -> str | None:
    if models.pinned(job, "classifier"):
        return None
    settings, parts = job.settings.classifier, parts_of(job)
    size = settings.characters

    def build(folder: Path) -> dict[str, Any]:
        from pipeline.quality.self_training import fit_classifier  # scikit-learn takes a second to import

        crawl, junk = merged(
            job,
            "classifier",
            parts,
            partial(crawl_samples, characters=size),
            lambda a, b: (sample([a[0], b[0]], size), sample([a[1], b[1]], size // 2)),
        )
        return fit_classifier(sample([reference.load(job, "train")], size), crawl, junk, settings, folder)

    sampled = ("dedup", "decontaminate", "takedown")
    return models.fit(
        job, "classifier", [parts[-1].outputs[step].fingerprint for step in sampled if step in parts[-1].outputs], build
    )
