"""The tasks of a DAG that makes a release: the stages, a summary, the gate, and the start of training."""

from typing import Any

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from dags.stage_tasks import Order, stage_tasks, working_on
from pipeline.graph import CORPUS_STAGES
from pipeline.progress import log

_SHARED_FIELDS = ("recipe", "settings", "config", "s3_connection", "spark_connection")


@task
def summary(order: Order) -> int:
    """Log the release's counts. The run's tab Results has its report."""
    with working_on(order) as job:
        release = job.workspace.manifest(job.workspace.releases()[-1])
    counts = release["counts"]
    log.info("Release %d keeps %d of %d records.", release["release"], counts["kept"], counts["records"])
    for reason, count in counts["dropped"].items():
        log.info("Dropped as %s: %d", reason, count)
    for warning in release["warnings"]:
        log.warning("%s", warning)
    return release["release"]


@task
def gate(order: Order, release: int) -> None:
    """Fail if the release is out of bounds. Once it is accepted, clear this task to go on."""
    from pipeline.release.gate import held

    with working_on(order) as job:
        if why := held(job.workspace, release):
            raise AirflowFailException(why)


@task(multiple_outputs=False)
def hand_over(order: Order, release: int) -> dict[str, Any]:
    """Fill in the form of `wenmai_pretrain`, if a recipe is named."""
    with working_on(order) as job:
        if not job.recipe:
            raise AirflowSkipException("No recipe is named, so nothing trains.")
        run = {"out": str(job.workspace.root), "release": release, "name": job.on_release(release).name}
    return {name: order["form"][name] for name in _SHARED_FIELDS} | run


def release_tasks(order: Any) -> None:
    release: Any = summary(order)
    stage_tasks(CORPUS_STAGES, order, lambda last: last >> release)
    handed: Any = hand_over(order, release)
    gate(order, release) >> handed
    # An asset would merge releases that arrive together into one run, and all but one would go untrained.
    TriggerDagRunOperator(task_id="start_pretrain", trigger_dag_id="wenmai_pretrain", conf=handed)
