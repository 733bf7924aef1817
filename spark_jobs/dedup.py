"""Signs documents, then matches each batch against itself and the survivors of earlier ones.

The steps are in `pipeline.dedup.matching`. Shuffles carry numpy blocks of keys, addresses and signatures.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from pipeline.dedup import matching, minhash
from pipeline.job import Job
from pipeline.tokens.enough import require_enough
from pipeline.workspace.parts import Part, parts_of
from spark_jobs.session import context
from spark_jobs.tasks import running, score, spread

if TYPE_CHECKING:
    from pyspark import RDD

_BAND_ROWS_IN_TASK = 8_000_000  # 200 MB

Route = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # from rows to rows and their destinations


def run(job: Job) -> str | None:
    signed = score(job, "signatures", "filter", minhash.SCHEMA, minhash.measure)
    parts = parts_of(job)
    pending = sorted({part.batch for part in parts if not part.done("dedup")})
    found = sum(_match(job, [part for part in parts if part.batch <= batch], batch) for batch in pending)
    require_enough(job, "dedup")
    return f"found {found:,} duplicates" if pending else signed


def _match(job: Job, parts: list[Part], batch: int) -> int:
    spark = context(job)
    shared = spark.broadcast(parts)
    records = sum(part.outputs["extract"].required_manifest()["records"] for part in parts)
    width = max(min(spark.defaultParallelism, len(parts)), records * minhash.BANDS // _BAND_ROWS_IN_TASK)

    def shuffle(blocks: "RDD[np.ndarray]", route: Route) -> "RDD[tuple[int, np.ndarray]]":
        """All the rows for each destination, as one block."""
        routed = blocks.flatMap(lambda rows: matching.split(*route(rows)))
        return routed.groupByKey(width, partitionFunc=int).mapValues(lambda found: np.concatenate(list(found)))

    def by_part(column: str) -> Route:
        return lambda rows: (rows, matching.part_of(rows[column]))

    def to_leaders(links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, addresses = matching.to_leaders(links)
        return rows, addresses % width

    with running(job, f"dedup of batch {batch}", len(parts)):
        bands = spread(job, range(len(parts))).map(lambda at: matching.bands(shared.value[at], at, batch))
        pairs = shuffle(bands, lambda rows: (rows, rows["key"] % width)).values().map(matching.candidates)
        signed = shuffle(pairs, by_part("doc")).map(lambda it: matching.with_signatures(shared.value[it[0]], it[1]))
        links = shuffle(signed, by_part("leader")).map(lambda it: matching.verified(shared.value[it[0]], it[1]))
        for _ in range(matching.MOST_ROUNDS):
            offers = shuffle(links, to_leaders).values().map(matching.offer)
            links = shuffle(offers, by_part("doc")).values().map(matching.accept)
            if not links.map(lambda rows: int((~rows["settled"]).sum())).sum():
                break

        def store(index: int, blocks: Iterable[np.ndarray]) -> Iterator[int]:
            """A task has the links of the parts whose position is its index, modulo the width."""
            found = {int(matching.part_of(rows["doc"])[0]): rows for rows in blocks}
            for at in range(index, len(shared.value), width):
                if shared.value[at].batch == batch:
                    yield matching.store(shared.value[at], found.get(at, np.zeros(0, matching.LINK)))

        duplicates = links.mapPartitionsWithIndex(store).sum()
    shared.unpersist()
    return duplicates
