"""Streams each part's files into its documents table."""

from collections import Counter, defaultdict

import pyarrow as pa

from pipeline.crawl import index
from pipeline.extract.documents import warn_unreadable
from pipeline.extract.storing import extract_part, locations_of
from pipeline.job import Job
from pipeline.workspace.batches import Batch
from pipeline.workspace.parts import parts_of, pending
from spark_jobs.downloads import download
from spark_jobs.tasks import each


def run(job: Job) -> str | None:
    batches = {batch.number: batch for batch in job.workspace.batches()}
    parts = [part for part in parts_of(job) if job.group is None or part.is_in(job.group)]
    work = [(part, batches[part.batch].parts[part.number]) for part in pending(parts, "extract")]
    local, remote = ([item for item in work if bool(item[1][0].crawl) == side] for side in (False, True))
    results = each(job, "extract", local, lambda item: extract_part(*item))

    indexed = defaultdict(set)
    for part, (source,) in remote:
        if source.version == "index":
            indexed[part.batch].add(source.index // index.FILES_IN_GROUP)
    for number, groups in indexed.items():
        _locate(job, batches[number], groups)
    results += download(job, "extract", remote, lambda client, item: extract_part(item[0], item[1], client))
    warn_unreadable(sum((unreadable for _, unreadable in results), Counter()))
    return f"read {sum(records for records, _ in results):,} records" if results else None


def _locate(job: Job, batch: Batch, groups: set[int]) -> None:
    places = locations_of(job.workspace, batch.number)
    lacking = [number for number in sorted(groups) if not places.group(number).is_file()]
    if not lacking:
        return
    sources = [source for source in batch.files if source.crawl]
    wanted = pa.table({"path": [source.path for source in sources], "file": [source.index for source in sources]})
    tables = [table for crawl in batch.crawls for table in index.tables_of(crawl, job.settings.crawl)]
    unread = [table for table in tables if not places.found_in(table).is_file()]
    download(job, "index", unread, lambda client, table: places.scan(client, table, wanted))
    each(job, "index", lacking, lambda number: places.gather(number, tables))
