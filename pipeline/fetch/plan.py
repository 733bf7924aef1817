"""The fetch stage: stores what the call amends, and plans a batch from the files that the workspace has not seen."""

from collections.abc import Iterable

from pipeline.errors import UsageError
from pipeline.fetch.listing import absolute, list_sources, unchanged
from pipeline.job import Job
from pipeline.progress import log
from pipeline.settings.loading import DEFAULTS, merge
from pipeline.settings.sections import PER_CALL
from pipeline.workspace.layout import Batch, Source, Workspace

MOST_FILES_IN_PART = 2000


def run(job: Job) -> str | None:
    listed = list_sources(job.inputs)
    _amend(job)
    batches = job.workspace.batches()
    for batch in batches:
        _forget_unread(job.workspace, batch)

    known = {(s.uri, s.size, s.version) for batch in batches for part in batch.parts for s in part}
    new = [source for source in listed if (source.uri, source.size, source.version) not in known]
    if not new and not known:
        raise UsageError(f"{job.workspace.root} holds no input yet. Name some files, folders, globs or URLs.")
    if not new:
        return None
    for uri in sorted({source.uri for source in new} & {uri for uri, _, _ in known}):
        log.warning("%s has changed since it was added. It is read again, and what was read before stays.", uri)
    parts = group((s.model_copy(update={"index": i}) for i, s in enumerate(new)), job.settings.fetch.part_mb)
    batch = Batch(number=len(batches) + 1, inputs=[absolute(path) for path in job.inputs], parts=parts)
    job.workspace.store_batch(batch)
    size = sum(source.size for source in new) / 1e6
    return f"batch {batch.number}, files {len(new):,}, parts {len(parts):,}, {size:,.1f} MB"


def group(sources: Iterable[Source], part_mb: float) -> list[list[Source]]:
    """Consecutive files, up to a size. A larger file is a part by itself."""
    parts: list[list[Source]] = []
    size = 0
    for source in sources:
        if not parts or size + source.size > part_mb * 2**20 or len(parts[-1]) == MOST_FILES_IN_PART:
            parts.append([])
            size = 0
        parts[-1].append(source)
        size += source.size
    return parts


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


def _forget_unread(workspace: Workspace, batch: Batch) -> None:
    """Take out files that changed or vanished before they were ever read, or they would block every later run."""
    extracted = {int(path.name.partition("-")[0]) for path in workspace.batch(batch.number).glob("extract/*.json")}
    stale = {s for number, part in enumerate(batch.parts) if number not in extracted for s in part if not unchanged(s)}
    if stale:
        for source in sorted(stale, key=lambda source: source.index):
            log.warning("%s changed or vanished before it was read, and leaves batch %d.", source.uri, batch.number)
        batch.parts = [[source for source in part if source not in stale] for part in batch.parts]
        workspace.store_batch(batch)
