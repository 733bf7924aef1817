"""Counts each batch's lines, and stores which to cut. The steps are in `pipeline.trim.lines`."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from pipeline.job import Job
from pipeline.trim import lines
from pipeline.workspace.parts import Part, parts_of, pending, total
from spark_jobs.exchange import Exchange, batches_to_do, by_key, to_part_of
from spark_jobs.tasks import act, each

if TYPE_CHECKING:
    from pyspark import SparkContext


def run(job: Job) -> str | None:
    parts = parts_of(job)
    to_do = pending(parts, "trim")
    if job.settings.trim.min_documents:
        cut = [
            act(job, f"trim of batch {batch}", partial(_count, batch, so_far, waiting))
            for batch, so_far, waiting in batches_to_do(parts, to_do)
        ]
    else:
        cut = each(job, "trim", to_do, partial(lines.store, found=np.zeros(0, lines.LINE)))
    return f"cut {sum(cut):,} recurring lines" if cut else None


def _count(batch: int, parts: list[Part], waiting: list[Part], spark: SparkContext) -> int:
    new, old = ([part for part in parts if (part.batch == batch) == is_new] for is_new in (True, False))
    exchange = Exchange.of(spark, parts, total(new, "lines") + total(old, "texts"))
    found = exchange.read(
        spark, lambda part, at: lines.occurrences(part, at) if part.batch == batch else lines.known(part)
    )
    fewest = parts[0].settings.trim.min_documents
    recurring = exchange.shuffle(found, by_key, lines.LINE).map(partial(lines.recurring, fewest=fewest))
    return exchange.store(exchange.shuffle(recurring, to_part_of("doc"), lines.LINE), waiting, lines.store)
