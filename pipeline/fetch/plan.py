"""The fetch stage: stores what the call amends, and plans a batch from the files that the workspace has not seen."""

from collections.abc import Sequence

from pipeline.crawl import planning
from pipeline.errors import UsageError
from pipeline.fetch.changes import reconcile
from pipeline.fetch.listing import absolute, list_sources
from pipeline.job import Job
from pipeline.progress import in_words, log
from pipeline.readers.slices import sliced
from pipeline.settings.loading import DEFAULTS, merge
from pipeline.settings.sections import PER_CALL, Settings
from pipeline.workspace.batches import Batch, Source
from pipeline.workspace.recovery import recover

MOST_FILES_IN_PART = 2000
_FEW_PARTS, _SMALLEST_PART = 8, 2 << 20
_MANY_PARTS, _LARGEST_PART = 10_000, 256 << 20
_FEW_STREAMS, _SMALLEST_STREAM, _LARGEST_STREAM = 64, 8 << 20, 1 << 30


def run(job: Job) -> str | None:
    listed = list_sources(job.paths)
    recover(job.workspace)
    _amend(job)
    reconcile(job, listed)

    batches = job.workspace.batches()
    known = {source.uri for batch in batches for source in batch.files}
    new = unseen(listed, batches)
    crawls = planning.plans(job)
    for plan in crawls:
        log.info("%s", plan)
    crawls = [plan for plan in crawls if plan.sources]
    new += [source for plan in crawls for source in plan.sources]
    if not new and not known:
        raise UsageError(f"{job.workspace.root} holds no input yet. Name some files, folders, globs or URLs.")
    if not new:
        return None
    for uri in sorted({source.uri for source in new} & known):
        log.warning("%s has changed since it was added. It is read again, and what was read before stays.", uri)
    parts = into_parts([s.model_copy(update={"index": i}) for i, s in enumerate(new)], job.settings)
    number = batches[-1].number + 1 if batches else 1
    scopes = {plan.crawl: plan.scope for plan in crawls}
    job.workspace.store_batch(
        Batch(number=number, inputs=[*map(absolute, job.paths), *scopes], parts=parts, crawls=scopes)
    )
    return f"batch {number}, files {len(new):,}, parts {len(parts):,}, {in_words(sum(s.size for s in new))}"


def unseen(listed: Sequence[Source], batches: Sequence[Batch]) -> list[Source]:
    known = {(s.uri, s.size, s.version) for batch in batches for s in batch.files}
    return [source for source in listed if (source.uri, source.size, source.version) not in known]


def into_parts(sources: Sequence[Source], settings: Settings) -> list[list[Source]]:
    """Consecutive small files share a part, and a large file is several. A crawl's file is one, to be retried alone."""
    remote = [[source] for source in sources if source.crawl]
    sources = [source for source in sources if not source.crawl]
    total = sum(source.size for source in sources)
    asked = settings.fetch.part_mb * 2**20
    usual = min(asked, max(total / _FEW_PARTS, _SMALLEST_PART))
    most = max(usual, min(total / _MANY_PARTS, _LARGEST_PART))
    # Slices of a stream repeat some reading, so streams are cut only as far as the batch lacks other parts.
    most_in_stream = max(most, min(asked, _SMALLEST_STREAM), min(total / _FEW_STREAMS, _LARGEST_STREAM))
    parts: list[list[Source]] = []
    size = 0
    for source in sources:
        for piece in sliced(source, most, most_in_stream, settings.extract.max_bytes):
            if not parts or size + piece.size > most or len(parts[-1]) == MOST_FILES_IN_PART:
                parts.append([])
                size = 0
            parts[-1].append(piece)
            size += piece.size
    return parts + remote


def _amend(job: Job) -> None:
    named = {section: values for section, values in job.overrides.items() if section not in PER_CALL}
    with job.workspace.amending() as state:
        before = merge(DEFAULTS, state.settings)
        for section, values in named.items():
            for key, value in values.items():
                if value != before[section][key]:
                    log.info("setting %s.%s: %r -> %r", section, key, before[section][key], value)
                    state.settings.setdefault(section, {})[key] = value
        reference = sorted({absolute(path) for path in job.reference})
        if reference and reference != state.reference:
            log.info("reference: %s", ", ".join(reference))
            state.reference = reference
        if job.refit and state.models:
            state.models = {}
            state.refits += 1
