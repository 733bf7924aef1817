"""Streams each part's files into its documents table."""

from collections import Counter

from pipeline.errors import WenmaiError
from pipeline.extract.documents import SCHEMA, documents, unreadable_sources, warn_unreadable
from pipeline.fetch.listing import unchanged
from pipeline.job import Job
from pipeline.workspace.parts import Part, parts_of
from spark_jobs.tasks import each


def run(job: Job) -> str | None:
    pending = [part for part in parts_of(job) if not part.done("extract")]
    if not pending:
        return None
    results = each(job, "extract", pending, _extract)
    warn_unreadable(sum((unreadable for _, unreadable in results), Counter()))
    return f"read {sum(records for records, _ in results):,} records"


def _extract(part: Part) -> tuple[int, Counter[str]]:
    for source in part.sources:
        if not unchanged(source):
            raise WenmaiError(
                f"{source.uri} has to be read for batch {part.batch}, but has changed or gone since it was added. "
                "Put it back as it was, undo the change to the extract settings, or start a new workspace."
            )
    output = part.outputs["extract"]
    output.write(SCHEMA, documents(part.sources, part.batch, part.settings.extract))
    stored = output.read(["source", "reason"])
    unreadable = Counter(unreadable_sources(stored))
    output.commit(records=len(stored), unreadable=unreadable)
    return len(stored), unreadable
