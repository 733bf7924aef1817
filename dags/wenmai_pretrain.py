"""Trains a recipe on a release and exports it, as `wenmai pretrain` does, with a task for each stacking stage.

`wenmai_corpus` starts it. A retry resumes from the last checkpoint.
"""

from airflow.sdk import DAG, Param

from dags.stage_tasks import DAG_OPTIONS, Params, form, job_from, stage_tasks, text
from pipeline.graph import TRAINING_STAGES
from pipeline.job import Job

FORM = form(
    recipe=Param("t5-demo", type="string", minLength=1, title="Recipe", description="A name or a TOML file."),
    name=text("Run", "The run to start or resume. By default, the recipe's name."),
    release=Param(None, type=["null", "integer"], minimum=1, title="Release", description="By default, the newest."),
    start_from=text("Start from", "A finished run whose weights to start from."),
)


def training_job(params: Params) -> Job:
    names = {field: params[field] or "" for field in ("recipe", "name", "start_from")}
    return job_from(params, **names, release=params["release"])


with DAG("wenmai_pretrain", description="From a release to a model", doc_md=__doc__, params=FORM, **DAG_OPTIONS) as dag:
    stage_tasks(TRAINING_STAGES, training_job)
