"""Trains a recipe on a release and exports it, as `wenmai pretrain` does, with a task for each stacking stage.

`wenmai_corpus` and `wenmai_refresh` start it if they are given a recipe. A retry resumes from the last checkpoint. The
run's tab **Results** shows the loss curves.
"""

from airflow.sdk import DAG

from dags import forms
from dags.options import dag_options
from dags.stage_tasks import checked, stage_tasks
from pipeline.graph import TRAINING_STAGES
from pipeline.job import Job

FORM = forms.form(
    out=forms.required("Workspace", forms.WORKSPACE),
    recipe=forms.required("Recipe", "A name or a TOML file.", default="t5-demo"),
    name=forms.text("Run", "The run to start or resume. By default, the recipe's name."),
    release=forms.number("Release", "By default, the newest that the gate does not hold."),
    accept=forms.switch("Accept", "Accept the release, or the newest, even if the gate has held it."),
    start_from=forms.text("Start from", "A finished run. An encoder can also start from a model's folder or name."),
)


def training_job(params: forms.Params) -> Job:
    from pipeline.release.gate import accept

    names = {field: params[field] or "" for field in ("recipe", "name", "start_from")}
    job = forms.job_from(params, **names, release=params["release"])
    if params["accept"]:
        accept(job.workspace, job.release)
    return job


with DAG(
    "wenmai_pretrain",
    schedule=None,
    description="From a release to a model",
    doc_md=__doc__,
    params=FORM,
    **dag_options("training"),
) as dag:
    stage_tasks(TRAINING_STAGES, checked(training_job))
