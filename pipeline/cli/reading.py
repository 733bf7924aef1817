"""`preview` and `docs`: records, a line each."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from pipeline.cli.output import print_records
from pipeline.errors import UsageError
from pipeline.job import Job
from pipeline.progress import log
from pipeline.records import COLUMNS, records
from pipeline.takedown.targets import naming
from pipeline.verdicts import REASONS, Verdicts, decide
from pipeline.workspace.layout import Takedown
from pipeline.workspace.parts import DECIDING, Part, parts_of


def preview(job: Job) -> None:
    # `docs` has no use for the parsers and kernels, which are slow to import.
    from pipeline.extract.documents import documents, unreadable_sources, warn_unreadable
    from pipeline.fetch.listing import list_sources
    from pipeline.fetch.plan import into_parts
    from pipeline.filter import language, measure
    from pipeline.filter.lists import Lists

    settings = job.settings
    lists = Lists.of(settings.filter)
    language.check(job)
    unreadable = Counter[str]()
    tables = documents(chain(*into_parts(list_sources(job.paths), settings)), 1, settings.extract)
    for table in chain(tables, _of_crawls(job) if job.crawls else ()):
        measured = pa.table(measure.measure(table, lists, settings.filter.language_model), schema=measure.SCHEMA)
        print_records(records(table, np.arange(len(table)), decide({"extract": table, "filter": measured}, settings)))
        unreadable.update(unreadable_sources(table))
    warn_unreadable(unreadable)


def _of_crawls(job: Job) -> Iterator[pa.Table]:
    from pipeline.crawl.client import Client
    from pipeline.crawl.planning import plans
    from pipeline.crawl.reading import read_stream
    from pipeline.extract.documents import documents

    settings = job.settings
    if settings.crawl.source == "index":
        raise UsageError("A preview stores nothing, so it cannot use the index. Use crawl.source=warc or wet.")
    files = (source for plan in plans(job) for source in plan.sources)
    sources = [source.model_copy(update={"index": index}) for index, source in enumerate(files)]
    return documents(sources, 1, settings.extract, partial(read_stream, Client(settings.crawl)))


def verdicts_so_far(part: Part, stage: str, takedowns: list[Takedown]) -> Verdicts:
    """A page that is taken down is never shown as kept, however few stages have run."""
    verdicts = part.verdicts(stage)
    if takedowns and "takedown" not in verdicts.notes:
        named = naming(takedowns, part.outputs["extract"].read(["url"])["url"].to_pylist()) < len(takedowns)
        verdicts.reason[named] = REASONS.index("removed")
    return verdicts


def docs(job: Job, everything: bool) -> None:
    job.workspace.require()
    takedowns = job.workspace.state().takedowns
    reached = [(part, part.reached()) for part in parts_of(job)]
    for stage, count in Counter(stage for _, stage in reached if stage != DECIDING[-1]).items():
        how_far = f"have run as far as {stage}" if stage else "are not extracted yet"
        log.info("With these settings, %d of %d parts %s.", count, len(reached), how_far)
    for part, stage in reached:
        if stage:
            verdicts = verdicts_so_far(part, stage, takedowns)
            for rows, table in part.documents(verdicts.kept | everything, COLUMNS, verdicts.trimmed):
                print_records(records(table, rows, verdicts))
