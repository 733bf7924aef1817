"""Reads the reference text and stores a bounded sample of it."""

from pathlib import Path
from typing import Any

from pipeline import reference
from pipeline.fetch.listing import list_sources
from pipeline.fetch.plan import into_parts
from pipeline.job import Job
from pipeline.sampling import sample
from pipeline.workspace import models
from spark_jobs.tasks import merged


def run(job: Job) -> str | None:
    if models.pinned(job, "reference"):
        return None
    settings = job.settings
    size = settings.reference.characters
    sources = list_sources(job.workspace.state().reference)

    def build(folder: Path) -> dict[str, Any]:
        table = merged(
            job,
            "reference",
            into_parts(sources, settings),
            lambda part: sample(reference.passages(part, settings.extract), size, reference.SCHEMA),
            lambda first, second: sample([first, second], size),
        )
        return reference.store(table, folder)

    return models.fit(job, "reference", [[s.model_dump() for s in sources], settings.extract.measuring()], build)
