"""Gathers the signatures of what takedowns name, looks for copies in every part, and purges."""

from functools import partial
from operator import add

import pyarrow as pa

from pipeline.job import Job
from pipeline.takedown import erasing, finding, purging
from pipeline.takedown.survey import Survey
from pipeline.workspace.layout import Takedown
from pipeline.workspace.parts import Part, parts_of, pending
from pipeline.workspace.storage import delete, fingerprint
from spark_jobs.tasks import each, merged


def run(job: Job) -> str | None:
    outcomes = [_find(job), _purge_releases(job)]
    return ", ".join(filter(None, outcomes)) or None


def survey(job: Job, takedowns: list[Takedown]) -> Survey:
    """Changes nothing. The stages up to dedup are done."""
    parts = parts_of(job)
    finder = finding.Finder(takedowns, _named(job, parts, takedowns, finding.stored(job.workspace)))
    holders = purging.holdings(job.workspace, [part.name for part in parts])
    return merged(job, "survey", [(part, holders[part.name]) for part in parts], lambda it: Survey.of(*it, finder), add)


def _named(job: Job, parts: list[Part], takedowns: list[Takedown], earlier: pa.Table | None) -> pa.Table:
    found = merged(job, "takedown", parts, partial(finding.named_in, takedowns=takedowns), finding.merge)
    return finding.merge(found, finding.of_takedowns(earlier or finding.NAMED.empty_table(), takedowns))


def _find(job: Job) -> str | None:
    takedowns, parts = job.workspace.state().takedowns, parts_of(job)
    earlier = finding.stored(job.workspace) if takedowns else None
    waiting = parts if takedowns and earlier is None else pending(parts, "takedown")
    if not waiting:
        return None
    named = _named(job, waiting, takedowns, earlier)
    finding.store(job.workspace, named)  # if that has grown, every part is waiting again
    found = each(job, "takedown", pending(parts_of(job), "takedown"), partial(_apply, finding.Finder(takedowns, named)))
    return f"found {sum(found):,} documents, with copies"


def _apply(finder: finding.Finder, part: Part) -> int:
    verdicts, erased = finder.find(part)
    erasing.erase(part, erased)
    part.outputs["takedown"].write(finding.SCHEMA, [verdicts])
    part.outputs["takedown"].commit()
    return len(verdicts) - verdicts["takedown"].null_count


def _purge_releases(job: Job) -> str | None:
    workspace = job.workspace
    lists = erasing.erased_lists(workspace)
    if not lists or workspace.state().purged == fingerprint(lists):
        return None
    releases = workspace.releases()
    for unfinished in set(workspace.numbered("releases")) - set(releases):
        delete(workspace.release(unfinished))
    work = [item for item in purging.holdings(workspace, list(lists)).items() if item[1]]
    remade = [one for own in each(job, "purge", work, lambda it: list(purging.remake(workspace, *it))) for one in own]
    changed = [n for n in releases if purging.amend(workspace, n, [one for one in remade if one.release == n])]
    with workspace.amending() as state:
        state.purged = fingerprint(lists)
    return (
        f"purged release{'s' * (len(changed) > 1)} {', '.join(map(str, changed))}" if changed else "purged the batches"
    )
