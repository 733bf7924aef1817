"""Samples the crawl on the executors, and self-trains the classifier on the driver."""

from pathlib import Path
from typing import Any

from pipeline import reference
from pipeline.job import Job
from pipeline.quality import own_labels
from pipeline.sampling import sample
from pipeline.workspace import models
from spark_jobs.crawl_sample import sample_crawl, sampled_from


def run(job: Job) -> str | None:
    if models.pinned(job, "classifier"):
        return None
    settings = job.settings.classifier

    def build(folder: Path) -> dict[str, Any]:
        from pipeline.quality.fitting import fit_classifier  # scikit-learn takes a second to import

        prose = sample([reference.load(job, "train")], settings.characters)
        crawl, junk = sample_crawl(job, "classifier", settings.characters)
        return fit_classifier(prose, crawl, junk, own_labels.read(job.settings), settings, folder)

    return models.fit(job, "classifier", [sampled_from(job), models.label_files(job.settings)], build)
