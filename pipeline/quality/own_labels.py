"""The documents that the user has labelled good or bad."""

from pipeline.errors import UsageError
from pipeline.extract.documents import documents, unreadable_sources
from pipeline.fetch.listing import list_sources
from pipeline.job import Job
from pipeline.sampling import sample
from pipeline.settings.sections import Settings
from pipeline.workspace import models


def check(job: Job) -> None:
    if not models.pinned(job, "classifier"):
        read(job.settings)


def read(settings: Settings) -> dict[str, list[str]]:
    """The texts of `good` and `bad`, each a sample if there are more than the classifier is fitted on."""
    found: dict[str, list[str]] = {"good": [], "bad": []}
    for side in found:
        tables = []
        for source in list_sources(getattr(settings.classifier, side)):
            read = list(documents([source], 0, settings.extract))
            if any(map(unreadable_sources, read)):
                raise UsageError(f"classifier.{side}: {source.uri} has a record that cannot be read.")
            tables += [table.filter(table["reason"].is_null()).select(["digest", "text"]) for table in read]
            if not any(table["reason"].null_count for table in read):
                raise UsageError(f"classifier.{side}: {source.uri} holds no text.")
        if tables:
            found[side] = sample(tables, settings.classifier.characters)["text"].to_pylist()
    if both := set(found["good"]) & set(found["bad"]):
        raise UsageError(f"A document is in both classifier.good and classifier.bad. It starts: {min(both)[:40]!r}")
    return found
