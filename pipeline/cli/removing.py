"""`remove`: records a takedown, and makes a release without it."""

from collections import Counter
from dataclasses import replace
from pkgutil import resolve_name

from pipeline.cli.output import confirm, print_table
from pipeline.cli.running import execute, run_stages
from pipeline.errors import UsageError
from pipeline.graph import SURVEY, check
from pipeline.job import Job
from pipeline.progress import log
from pipeline.takedown import finding
from pipeline.takedown.survey import Survey
from pipeline.workspace import runs
from pipeline.workspace.layout import Takedown
from pipeline.workspace.lock import locked


def remove(job: Job, takedowns: list[Takedown], *, yes: bool, undo: bool) -> None:
    workspace = job.workspace
    workspace.require()
    job = replace(job, until="tokenize" if workspace.releases() else "dedup")
    check(job)
    with locked(workspace.root):
        standing = {takedown.name: takedown for takedown in workspace.state().takedowns}
        if takedowns[0].purge:
            run_stages(replace(job, until="dedup"))
            _show(job, resolve_name(SURVEY)(job, takedowns))
            confirm("Erase this text for good?", yes)
        for takedown in takedowns:
            if undo and not standing.pop(takedown.name, None):
                raise UsageError(f"There is no takedown of the {takedown.name}. `wenmai status` lists them.")
            if not undo and (takedown.purge or takedown.name not in standing):
                standing[takedown.name] = takedown
        with workspace.amending() as state:
            state.takedowns = list(standing.values())
        execute(job)
        named = Counter(table["takedown"].to_pylist() if (table := finding.stored(workspace)) else [])
    for takedown in () if undo else takedowns:
        if not named[takedown.name]:
            log.warning("No document has the %s so far. Any that comes will be kept out.", takedown.name)


def _show(job: Job, survey: Survey) -> None:
    print(f"To be erased from the batches, and from reports: the text of {survey.documents:,} documents.\n")
    if survey.shown:
        rows = [(url, title, identifier, "copy" if is_copy else "") for is_copy, url, title, identifier in survey.shown]
        more = survey.documents - len(rows)
        print_table(("url", "title", "id", ""), rows + [(f"and {more:,} more", "", "", "")] * bool(more))
    if survey.in_releases:
        print_table(("release", "documents to erase from corpus and shards"), sorted(survey.in_releases.items()))
    trained = runs.trained_on(job.workspace, survey.in_releases)
    print(f"Runs that trained on them, whose weights are not changed: {', '.join(trained) or 'none'}\n")
