"""Signs documents, then matches each batch against itself and the survivors of earlier ones.

The steps are in `pipeline.dedup`. Their number has a bound, whatever the input, and the driver sees only counts.
"""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from pipeline.addresses import part_of, split
from pipeline.dedup import candidates, links, minhash
from pipeline.dedup.links import LINK
from pipeline.job import Job
from pipeline.tokens.enough import require_enough
from pipeline.workspace.parts import Part, parts_of, pending, total
from spark_jobs.exchange import Exchange, batches_to_do, by_key, to_part_of
from spark_jobs.tasks import act, score

if TYPE_CHECKING:
    from pyspark import RDD, SparkContext

_ROUNDS, _MOST_PASSES = 2, 3


def run(job: Job) -> str | None:
    # Dropped documents are signed too, so that a takedown finds its copies among them.
    signed = score(job, "signatures", "extract", minhash.SCHEMA, lambda: minhash.measure)
    parts = parts_of(job)
    found = [
        act(job, f"dedup of batch {batch}", partial(_match, batch, so_far, waiting))
        for batch, so_far, waiting in batches_to_do(parts, pending(parts, "dedup"))
    ]
    require_enough(job, "dedup")
    return f"found {sum(found):,} duplicates" if found else signed


def _match(batch: int, parts: list[Part], waiting: list[Part], spark: SparkContext) -> int:
    exchange = Exchange.of(spark, parts, total(parts, "texts") * minhash.KEYS)
    bands = exchange.read(spark, lambda part, at: candidates.bands(part, at, part.batch == batch))
    outcome = exchange.shuffle(_settled(exchange, bands), to_part_of("doc"), LINK)

    def bands_of_orphans(rows: np.ndarray) -> Iterator[np.ndarray]:
        docs, have_copies = links.orphans(rows)
        for at, own in split(np.arange(len(docs)), part_of(docs)):
            yield from candidates.bands_again(exchange.parts.value[at], at, docs[own], have_copies[own])

    # A leader that is dropped itself has hidden its followers from each other, so those are matched again.
    for _ in range(_MOST_PASSES - 1):
        if outcome.map(lambda rows: len(links.orphans(rows)[0])).sum() < 2:
            break
        decided = outcome.map(lambda rows: rows[rows["state"] != links.LAPSED])
        further = _settled(exchange, outcome.flatMap(bands_of_orphans))
        outcome = exchange.shuffle(decided.union(further), to_part_of("doc"), LINK)
    return exchange.store(outcome, waiting, links.store)


def _settled(exchange: Exchange, bands: RDD[np.ndarray]) -> RDD[np.ndarray]:
    """One pass: links that are all settled or lapsed, and the survivors' tallies."""
    shuffle, to_docs, parts = exchange.shuffle, to_part_of("doc"), exchange.parts
    pairs = shuffle(bands, by_key, candidates.BAND).map(candidates.candidates)
    signed = shuffle(pairs, to_docs, candidates.PAIR).flatMap(
        lambda rows: candidates.with_signatures(parts.value, rows)
    )
    at_leaders = exchange.send(signed, to_part_of("leader"), candidates.SIGNED)
    found = at_leaders.mapPartitions(lambda blocks: candidates.verified(parts.value, blocks))

    def open_ones_together(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return rows, np.where(rows["state"] == links.OPEN, 0, rows["doc"])

    for _ in range(_ROUNDS):
        found = shuffle(shuffle(found, links.to_leaders, LINK).map(links.offer), to_docs, LINK).map(links.accept)
    found = shuffle(shuffle(found, links.to_leaders, LINK).map(links.lapse), open_ones_together, LINK).map(links.finish)
    return shuffle(found, to_docs, LINK).map(links.accept).map(links.with_tallies)
