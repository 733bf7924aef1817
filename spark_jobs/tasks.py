"""Runs a function over parts as Spark tasks, with a progress bar and failures that name their cause."""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa

from pipeline.errors import UsageError, WenmaiError
from pipeline.job import Job
from pipeline.progress import bar
from pipeline.scoring import Measure, score_part
from pipeline.workspace.parts import parts_of
from spark_jobs.session import context

if TYPE_CHECKING:
    from pyspark import RDD, SparkContext

Item = TypeVar("Item")
Value = TypeVar("Value")

# An exception crosses the JVM as the text of its traceback.
_EXPECTED = re.compile(r"^(?:pipeline\.errors\.)?(WenmaiError|UsageError|OSError|PermissionError): (.+)$", re.MULTILINE)


def spread(job: Job, items: Sequence[Item]) -> "RDD[Item]":
    """A task for each item."""
    return context(job).parallelize(items, max(len(items), 1))


def each(job: Job, label: str, items: Sequence[Item], work: Callable[[Item], Value]) -> list[Value]:
    with running(job, label, len(items)):
        return spread(job, items).map(work).collect()


def merged(
    job: Job, label: str, items: Sequence[Item], work: Callable[[Item], Value], merge: Callable[[Value, Value], Value]
) -> Value:
    """Merges in a tree on the executors, so that the driver never holds a value for every item."""
    with running(job, label, len(items)):
        return spread(job, items).map(work).treeReduce(merge, depth=4 if len(items) > 16 else 1)


def score(job: Job, step: str, after: str, schema: pa.Schema, measure: Measure) -> str | None:
    """Bring one step's measurements up to date in every part."""
    pending = [part for part in parts_of(job) if not part.done(step)]
    if not pending:
        return None
    scored = each(job, step, pending, partial(score_part, step=step, after=after, schema=schema, measure=measure))
    return f"scored {sum(scored):,} documents"


@contextmanager
def running(job: Job, label: str, tasks: int) -> Iterator[None]:
    """Wraps Spark actions that have about `tasks` tasks in their first stage."""
    from py4j.protocol import Py4JJavaError

    spark = context(job)
    finished = threading.Event()
    with bar(label, tasks) as update:
        watcher = threading.Thread(target=_watch, args=(spark, update, finished), daemon=True)
        watcher.start()
        try:
            yield
        except Py4JJavaError as error:
            if expected := _EXPECTED.search(str(error)):
                raise (UsageError if expected[1] == "UsageError" else WenmaiError)(expected[2]) from None
            cause = str(error.java_exception.getMessage()).partition("\n\tat ")[0]
            raise WenmaiError(f"A task of {label} kept failing. Finished parts are kept.\n{cause}") from None
        finally:
            finished.set()
            watcher.join()


def _watch(spark: "SparkContext", update: Callable[[int, str], None], finished: threading.Event) -> None:
    tracker = spark.statusTracker()
    while not finished.wait(0.5):
        for stage in tracker.getActiveStageIds()[:1]:
            if info := tracker.getStageInfo(stage):
                update(info.numCompletedTasks, f"{info.numFailedTasks} failed tries" if info.numFailedTasks else "")
