"""Runs a function over parts as Spark tasks, with a progress bar and failures that name their cause."""

import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from pipeline.errors import UsageError, WenmaiError
from pipeline.job import Job
from pipeline.progress import bar
from pipeline.scoring import Lacking, Measure, score_part
from pipeline.workspace.parts import parts_of, pending
from spark_jobs.session import context

if TYPE_CHECKING:
    from pyspark import SparkContext


# An exception crosses the JVM as the text of its traceback.
_EXPECTED = re.compile(
    r"^(?:pipeline\.errors\.)?(WenmaiError|UsageError|OSError|PermissionError|botocore\.exceptions\.\w+): (.+)$",
    re.MULTILINE,
)
_NOT_INSTALLED = re.compile(r"No module named '(\w+)")

SECONDS_BETWEEN_LOOKS = 0.5

# Ctrl-C reaches only the main thread. Py4J does not survive it in mid-call, so Spark is called from this one.
_caller = ThreadPoolExecutor(1)


def each[Item, Value](job: Job, label: str, items: Sequence[Item], work: Callable[[Item], Value]) -> list[Value]:
    """A task for each item. With no items Spark does not start."""
    return act(job, label, lambda spark: spark.parallelize(items, len(items)).map(work).collect()) if items else []


def merged[Item, Value](
    job: Job, label: str, items: Sequence[Item], work: Callable[[Item], Value], merge: Callable[[Value, Value], Value]
) -> Value:
    """Merges in a tree on the executors, so that the driver never holds a value for every item."""
    depth = 4 if len(items) > 16 else 1
    return act(job, label, lambda spark: spark.parallelize(items, len(items)).map(work).treeReduce(merge, depth))


def score(
    job: Job, step: str, after: str, schema: pa.Schema, measure: Callable[[], Measure], lacking: Lacking | None = None
) -> str | None:
    """Bring one step's measurements up to date in every part. `measure` is called on the driver, if there is work."""
    parts = pending(parts_of(job), step)
    if not parts:
        return None
    work = partial(score_part, step=step, after=after, schema=schema, measure=measure(), lacking=lacking)
    return f"scored {sum(each(job, step, parts, work)):,} documents"


def act[Value](job: Job, label: str, action: Callable[[SparkContext], Value]) -> Value:
    """Every use of Spark goes through here."""
    from py4j.protocol import Py4JJavaError

    spark = _caller.submit(context, job).result()
    finished = threading.Event()
    with bar(label, 0) as update:
        watcher = threading.Thread(target=_watch, args=(spark, update, finished), daemon=True)
        watcher.start()
        result = _caller.submit(action, spark)
        try:
            return result.result()
        except Py4JJavaError as error:
            raise _explained(label, str(error), str(error.java_exception.getMessage())) from None
        finally:
            while not result.done():
                spark.cancelAllJobs()
                wait([result], 0.2)
            finished.set()
            watcher.join()


def _explained(label: str, trace: str, message: str) -> WenmaiError:
    if expected := _EXPECTED.search(trace):
        return (UsageError if expected[1] == "UsageError" else WenmaiError)(expected[2])
    if module := _NOT_INSTALLED.search(trace):
        extra = "annotate" if label == "annotate" else "corpus"
        return WenmaiError(
            f"The executors' Python has no module {module[1]}. There, install the same Wenmai with "
            f"`pip install '.[{extra}]'`, and name that Python in PYSPARK_PYTHON."
        )
    cause = message.partition("\n\tat ")[0]
    return WenmaiError(f"A task of {label} kept failing. Finished parts are kept.\n{cause}")


def _watch(spark: SparkContext, update: Callable[..., None], finished: threading.Event) -> None:
    tracker = spark.statusTracker()
    steps: dict[int, int] = {}  # Spark's stages, in the order they began
    while not finished.wait(SECONDS_BETWEEN_LOOKS):
        for stage in tracker.getActiveStageIds()[:1]:
            if info := tracker.getStageInfo(stage):
                step = steps.setdefault(stage, len(steps) + 1)
                notes = {
                    f"step {step}": step > 1,
                    f"{info.numFailedTasks} failed tries": info.numFailedTasks,
                    "waiting for an executor": not info.numActiveTasks and not info.numCompletedTasks,
                }
                update(info.numCompletedTasks, ", ".join(note for note, holds in notes.items() if holds), info.numTasks)
