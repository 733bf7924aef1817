"""Trains a recipe on a release and exports it, as `wenmai pretrain` does, with a task for each stacking stage.

`wenmai_corpus` and `wenmai_refresh` start it if they are given a recipe. A retry resumes from the last checkpoint. The
run's tab **Results** shows the loss curves.
"""

from typing import Any

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, Param, task
from airflow.sdk.exceptions import AirflowSkipException

from dags import forms
from dags.options import dag_options
from dags.stage_tasks import Order, checked, stage_tasks
from pipeline.errors import UsageError
from pipeline.graph import TRAINING_STAGES
from pipeline.job import Job

FORM = forms.form(
    out=forms.required("Workspace", forms.WORKSPACE),
    recipe=forms.required("Recipe", "A name or a TOML file.", default="t5-demo"),
    name=forms.text("Run", "The run to start or resume. By default, the recipe's name."),
    release=forms.number("Release", "By default, the newest that the gate does not hold."),
    accept=forms.switch("Accept", "Accept the release, or the newest, even if the gate has held it."),
    start_from=forms.text("Start from", "A finished run. An encoder can also start from a model's folder or name."),
    distill=Param(
        None,
        type=["null", "object"],
        title="Then distil",
        description="Fields of wenmai_distill, at least `task` and `out`. It fine-tunes this run, and distils that.",
    ),
)


def training_job(params: forms.Params) -> Job:
    from pipeline.release.gate import accept

    names = {field: params[field] or "" for field in ("recipe", "name", "start_from")}
    job = forms.job_from(params, **names, release=params["release"])
    if params["distill"] and not {"task", "out"} <= params["distill"].keys():
        raise UsageError("`distill` needs the fields `task` and `out`.")
    if params["accept"]:
        accept(job.workspace, job.release)
    return job


@task(multiple_outputs=False)
def hand_over(order: Order) -> dict[str, Any]:
    """Fill in the form of `wenmai_distill`, if that is asked for."""
    form, job = order["form"], Job.from_json(order["job"])
    if not form["distill"]:
        raise AirflowSkipException("Nothing is to be distilled.")
    teacher = {"teacher": str(job.workspace.run(job.run_name)), "finetune": True}
    return {"s3_connection": form["s3_connection"]} | form["distill"] | teacher


with DAG(
    "wenmai_pretrain",
    schedule=None,
    description="From a release to a model",
    doc_md=__doc__,
    params=FORM,
    **dag_options("training"),
) as dag:
    order = checked(training_job)
    handed: Any = hand_over(order)
    stage_tasks(TRAINING_STAGES, order)
    dag.get_task(TRAINING_STAGES[-1].name) >> handed
    TriggerDagRunOperator(task_id="start_distill", trigger_dag_id="wenmai_distill", conf=handed)
