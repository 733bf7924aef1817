"""Shuffles of numpy records, for the stages that compare a batch with itself and with those before it.

There are `width` partitions, and partition i is at home with the parts at positions i, i + width, and so on.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pipeline.addresses import by_part, part_of, split
from pipeline.workspace.parts import Part

if TYPE_CHECKING:
    from pyspark import RDD, Broadcast, SparkContext

ROWS_IN_TASK = 1_000_000  # a task's memory is set by this, and not by the size of the corpus
_ROWS_IN_BLOCK = 1 << 18

Route = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # from rows to rows and numbers, taken modulo the width


def by_key(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return rows, rows["key"] >> 1


def to_part_of(column: str) -> Route:
    return lambda rows: (rows, part_of(rows[column]))


@dataclass(frozen=True)
class Exchange:
    parts: Broadcast[list[Part]]
    width: int

    @classmethod
    def of(cls, spark: SparkContext, parts: list[Part], rows: int) -> Exchange:
        """`rows` is the most that a shuffle will carry. Results never depend on the width."""
        cores = min(spark.defaultParallelism, len(parts))
        return cls(spark.broadcast(parts), cores * (1 + rows // (cores * ROWS_IN_TASK)))

    def read(self, spark: SparkContext, rows_of: Callable[[Part, int], Iterable[np.ndarray]]) -> RDD[np.ndarray]:
        """Blocks of rows from every part, which is given with its position."""

        def read_own(index: int) -> Iterator[np.ndarray]:
            parts = self.parts.value
            return _gathered(block for at in range(index, len(parts), self.width) for block in rows_of(parts[at], at))

        return spark.parallelize(range(self.width), self.width).flatMap(read_own)

    def send(self, blocks: RDD[np.ndarray], route: Route, dtype: np.dtype) -> RDD[np.ndarray]:
        """The rows where the route takes them, in blocks of any size and order."""

        def packed(block: np.ndarray) -> Iterator[tuple[int, bytes]]:
            rows, numbers = route(block)
            return ((target, own.tobytes()) for target, own in split(rows, (numbers % self.width).astype(np.int32)))

        sent = blocks.flatMap(packed).partitionBy(self.width, int)
        return sent.map(lambda pair: np.frombuffer(pair[1], dtype))

    def shuffle(self, blocks: RDD[np.ndarray], route: Route, dtype: np.dtype) -> RDD[np.ndarray]:
        """As `send`, with one block in each partition."""
        sent = self.send(blocks, route, dtype)
        return sent.mapPartitions(lambda found: [np.frombuffer(b"".join(block.data for block in found), dtype)])

    def store(self, blocks: RDD[np.ndarray], wanted: list[Part], store: Callable[[Part, np.ndarray], int]) -> int:
        """`blocks` were shuffled to their documents' parts. Returns the sum of `store` over the wanted parts."""
        names = {part.name for part in wanted}

        def store_own(index: int, found: Iterable[np.ndarray]) -> Iterator[int]:
            (block,) = found
            parts, rows = self.parts.value, by_part(block)
            own = (at for at in range(index, len(parts), self.width) if parts[at].name in names)
            return (store(parts[at], rows.get(at, block[:0])) for at in own)

        total = blocks.mapPartitionsWithIndex(store_own).sum()
        self.parts.unpersist()
        return total


def _gathered(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Small blocks joined, since each is about to be cut into `width` pieces."""
    held: list[np.ndarray] = []
    for block in blocks:
        held.append(block)
        if sum(map(len, held)) >= _ROWS_IN_BLOCK:
            yield np.concatenate(held)
            held = []
    if held:
        yield np.concatenate(held)


def batches_to_do(parts: list[Part], waiting: list[Part]) -> Iterator[tuple[int, list[Part], list[Part]]]:
    """Oldest first: each batch with parts waiting, its parts with all earlier ones, and the waiting ones."""
    for batch in sorted({part.batch for part in waiting}):
        yield batch, [p for p in parts if p.batch <= batch], [p for p in waiting if p.batch == batch]
