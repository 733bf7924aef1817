"""Runs a stage through the Spark provider. The driver stays on the Airflow worker, where the user's files are."""

import os
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name

from airflow.sdk.exceptions import AirflowException, AirflowFailException

from dags.connections import connection
from pipeline.errors import WenmaiError
from pipeline.graph import PREPARE_SPARK, SUBMITTED
from pipeline.job import Job
from pipeline.settings.loading import merge


def on_connection(job: Job, name: str) -> Job:
    from airflow.providers.apache.spark.hooks.spark_submit import SparkSubmitHook

    connection(name)  # without one, the provider would assume YARN
    master = SparkSubmitHook(conn_id=name)._connection["master"]
    return replace(job, overrides=merge(job.overrides, {"spark": {"master": master}}))


def submit(job: Job, stage: str, name: str) -> None:
    from airflow.providers.apache.spark.hooks.spark_submit import SparkSubmitHook

    os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)  # pyspark's own spark-submit
    os.environ["PYSPARK_DRIVER_PYTHON"] = sys.executable
    properties, application = resolve_name(PREPARE_SPARK)(job), find_spec(SUBMITTED)
    assert application
    arguments = [stage, job.to_json(), str(os.getpid())]
    hook = SparkSubmitHook(properties, name, name="wenmai", deploy_mode="client", application_args=arguments)
    try:
        hook.submit(str(application.origin))
    except AirflowException as error:
        # The provider's message is the whole command line, and then the end of the driver's log.
        _, found, cause = str(error).partition("\nerror: ")
        if not found:
            raise
        raise (AirflowFailException if "Error code is: 2." in str(error) else WenmaiError)(cause) from None
    except BaseException:
        hook.on_kill()
        raise
