"""What can be known about the input and the reference text before any work."""

from itertools import islice

from pipeline.crawl import index, planning
from pipeline.errors import UsageError
from pipeline.fetch.listing import absolute, is_empty, list_sources
from pipeline.job import Job
from pipeline.readers.kinds import TABLES, kind_of, read
from pipeline.reference import FEWEST_CHARACTERS, passages, too_little
from pipeline.workspace import models
from pipeline.workspace.batches import Source

_FILES_TO_OPEN, _RECORDS_TO_READ = 20, 101


def check_input(job: Job) -> None:
    job.workspace.require_usable()
    if not job.inputs and not job.workspace.exists():
        raise UsageError("Name some input: files, folders, globs or URLs.")
    sources = list_sources(job.paths, warn=False)
    if sources and all(map(is_empty, sources)) and not job.crawls and not job.workspace.exists():
        raise UsageError(f"There is nothing in {', '.join(job.paths[:3])}.")
    root = str(job.workspace.root).rstrip("/")
    around = any(f"{root}/".startswith(absolute(path).rstrip("/") + "/") for path in job.paths + job.reference)
    if around or any(source.uri.startswith(f"{root}/") for source in sources):
        raise UsageError(f"The workspace {root} would be read as input. Keep the two apart.")
    known = {source.uri for batch in job.workspace.batches() for source in batch.files}
    _open_tables([source for source in sources if source.uri not in known], job)
    list_sources(job.reference, warn=False)
    if job.everything and not job.crawls and job.inputs:
        raise UsageError("--all reads the whole of a crawl, and no input names one.")
    for plan in planning.plans(job):
        if plan.sources and job.settings.crawl.source == "index":
            index.require_labels(plan.crawl, job.settings.crawl)


def check_reference(job: Job) -> None:
    remembered = job.workspace.state().reference
    paths = sorted({absolute(path) for path in job.reference}) or remembered
    if not paths:
        raise UsageError("The stages after dedup need reference text. Give --reference PATH, or --until dedup.")
    if paths == remembered and not job.refit and models.pinned(job, "reference"):
        return
    sources = list_sources(paths, warn=False)
    _open_tables(sources, job)
    seen: dict[int, int] = {}
    for table in passages(sources, job.settings.extract):
        seen |= zip(table["digest"].to_pylist(), map(len, table["text"].to_pylist()), strict=True)
        if sum(seen.values()) >= FEWEST_CHARACTERS:
            return
    raise too_little(sum(seen.values()))


def _open_tables(sources: list[Source], job: Job) -> None:
    """Read the start of a few tables, which raises if one has no text field."""
    tables = [source for source in sources if kind_of(source.uri)[0] in TABLES]
    for source in tables[:_FILES_TO_OPEN]:
        list(islice(read(source.uri, job.settings.extract.max_bytes), _RECORDS_TO_READ))
