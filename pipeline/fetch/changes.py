"""Brings stored batches up to date with files that were touched, changed or deleted since they were listed."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from pipeline.crawl.planning import is_skipped
from pipeline.fetch.listing import as_it_is_now, content_hash
from pipeline.job import Job
from pipeline.progress import log
from pipeline.workspace.batches import Batch, Source
from pipeline.workspace.parts import ask, parts_of
from pipeline.workspace.storage import Place, at_once, names_in, read_manifest

_IN_PART = "read only in part"  # a version that no file has


def reconcile(job: Job, listed: Sequence[Source]) -> None:
    """Looks only at the files that the call names again, and those that are about to be read."""
    batches, parts = job.workspace.batches(), parts_of(job)
    known = {(s.uri, s.size, s.version) for batch in batches for s in batch.files}
    differing = {s.uri for s in listed if (s.uri, s.size, s.version) not in known}
    done = ask(parts, lambda part: part.done("extract"))
    to_read = {(part.batch, part.number) for part, is_done in zip(parts, done, strict=True) if not is_done}
    for batch in batches:
        doubtful = {
            source.index: source
            for number, sources in enumerate(batch.parts)
            for source in sources
            if (source.uri in differing or (batch.number, number) in to_read)
            and source.version != _IN_PART
            and not source.crawl
        }
        updated = doubtful and _updated(batch, job.workspace.batch(batch.number), list(doubtful.values()))
        updated = _without_skipped(updated or batch, job)
        if updated != batch:
            job.workspace.store_batch(updated)


def _without_skipped(batch: Batch, job: Job) -> Batch:
    """Only a file that was never read can be skipped."""
    settings = job.settings.crawl
    if not settings.skip:
        return batch
    read = _read_parts(job.workspace.batch(batch.number))
    going = {
        number: source.path
        for number, part in enumerate(batch.parts)
        for source in part
        if source.crawl and number not in read and is_skipped(source.path, settings)
    }
    parts = [[] if number in going else part for number, part in enumerate(batch.parts)]
    return _amended(batch, parts=parts, skipped=[*batch.skipped, *going.values()])


def _amended(batch: Batch, **changes: Any) -> Batch:
    """`model_copy` would keep the cached properties."""
    return Batch(**{name: getattr(batch, name) for name in Batch.model_fields} | changes)


def _read_parts(folder: Place) -> dict[int, Place]:
    """The manifest of each part that has been extracted, under any settings."""
    stored = (folder / "extract" / name for name in names_in(folder / "extract") if name[0].isdecimal())
    return {int(path.name.partition("-")[0]): path.with_suffix(".json") for path in stored}


def _updated(batch: Batch, folder: Place, doubtful: list[Source]) -> Batch | None:
    found = at_once(as_it_is_now, doubtful, folder)
    moved = [(old, now) for old, now in zip(doubtful, found, strict=True) if not now or not now.is_as(old)]
    if not moved:
        return None
    read = _read_parts(folder)
    begun = {source.index for number in read for source in batch.parts[number]}
    first_part = {s.index: number for number, sources in enumerate(batch.parts) for s in sources if s.opens_file}

    @cache
    def hashes(number: int | None) -> dict[str, str]:
        return (read_manifest(read[number]) or {}).get("contents", {}) if number in read else {}

    versions, stale = {}, set()
    for old, now in moved:
        hashed = hashes(first_part.get(old.index)).get(str(old.index))
        if now and now.size == old.size and (old.index not in begun or (hashed and hashed == content_hash(now))):
            versions[old.index] = now.version
        else:
            stale.add(old.index)

    # What was never read has to leave, or it would block every later run.
    left = {
        s.index: s.uri
        for number, part in enumerate(batch.parts)
        if number not in read
        for s in part
        if s.index in stale
    }
    for index, uri in left.items():
        versions[index] = _IN_PART
        log.warning("%s changed or vanished before it was read in full. The rest leaves batch %d.", uri, batch.number)
    parts = [
        [
            s.model_copy(update={"version": versions.get(s.index, s.version)})
            for s in part
            if number in read or s.index not in left
        ]
        for number, part in enumerate(batch.parts)
    ]
    return _amended(batch, parts=parts) if versions else None
