"""What `wenmai doctor` asks of Spark: one task, which has to find this Wenmai on its executor."""

import threading
from importlib.metadata import version
from typing import TYPE_CHECKING

from pipeline.errors import WenmaiError
from pipeline.job import Job
from spark_jobs.tasks import act

if TYPE_CHECKING:
    from pyspark import SparkContext

_PATIENCE = 90


def probe(job: Job) -> str:
    master, workspace = job.settings.spark.master, job.workspace

    def ask(spark: SparkContext) -> list[tuple[str, bool]]:
        timer = threading.Timer(_PATIENCE, spark.cancelAllJobs)
        timer.start()
        try:
            return spark.parallelize([0], 1).map(lambda _: (version("wenmai"), workspace.exists())).collect()
        except Exception:
            if timer.is_alive():
                raise
            remedy = "Check that it has workers with free cores and memory, and that they can reach this machine."
            raise WenmaiError(f"{master} ran no task in {_PATIENCE} s. {remedy}") from None
        finally:
            timer.cancel()

    ((theirs, sees),) = act(job, "doctor", ask)
    if theirs != version("wenmai"):
        raise WenmaiError(f"The executors have Wenmai {theirs}, and this is {version('wenmai')}. Install one on both.")
    if workspace.exists() and not sees:
        raise WenmaiError(f"An executor cannot see {workspace.root}. Use s3:// or a folder that all of them mount.")
    return f"{master} ran a task."
