"""`--dry-run`: what a call would read, or what a run would take."""

from pkgutil import resolve_name

from pipeline.cli.output import print_table
from pipeline.crawl.planning import plans
from pipeline.fetch.listing import list_sources
from pipeline.fetch.plan import unseen
from pipeline.graph import SIZING
from pipeline.job import Job
from pipeline.progress import in_words


def dry_run(job: Job) -> None:
    job.workspace.require_usable()
    if job.paths:
        new = unseen(list_sources(job.paths), job.workspace.batches())
        print(f"New files: {len(new):,}, {in_words(sum(source.size for source in new))}")
    for plan in plans(job, only_to_show=True):
        print(plan)
        if plan.sources and not (job.everything or job.settings.crawl.files):
            print("To read that, give --all. To read a sample, set crawl.files.")


def size_run(job: Job) -> None:
    job.workspace.require_usable()
    for headers, rows in resolve_name(SIZING)(job):
        print_table(headers, rows)
