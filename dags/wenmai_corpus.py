"""Adds input to a workspace and makes a release, as `wenmai corpus` does. The release then starts `wenmai_pretrain`.

A failed task can be cleared: it goes on from its finished parts.
"""

from typing import Any

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, Param, task

from dags.stage_tasks import DAG_OPTIONS, Params, form, job_from, lines, stage_tasks, text
from pipeline.graph import CORPUS_STAGES
from pipeline.job import Job

FORM = form(
    inputs=lines("Input", "Files, folders, globs or fsspec URLs, one a line."),
    reference=lines("Reference text", "Trusted prose, one path a line. The workspace remembers it."),
    recipe=text(
        "Recipe", "What to train on the release: a name or a TOML file. Leave it empty to stop there.", "t5-demo"
    ),
    refit=Param(False, type="boolean", title="Refit", description="Fit the models and the tokenizer again."),
)


def corpus_job(params: Params) -> Job:
    paths = {name: tuple(filter(None, params[name] or [])) for name in ("inputs", "reference")}
    job = job_from(params, **paths, refit=params["refit"], until="tokenize", recipe=params["recipe"] or "")
    return job.on_release(max(job.workspace.releases(), default=0) + 1)


@task.short_circuit
def hand_over(params: Params | None = None) -> dict[str, Any] | None:
    """Fill in the form of `wenmai_pretrain`, unless the recipe is empty."""
    if not params or not params["recipe"]:
        return None
    job = job_from(params, recipe=params["recipe"])
    job = job.on_release(job.workspace.releases()[-1])
    shared = {name: params[name] for name in ("recipe", "settings", "config")}
    return shared | {"out": str(job.workspace.root), "release": job.release, "name": job.name}


with DAG("wenmai_corpus", description="From a crawl to a release", doc_md=__doc__, params=FORM, **DAG_OPTIONS) as dag:
    handed: Any = hand_over()
    stage_tasks(CORPUS_STAGES, corpus_job) >> handed
    # An asset would merge releases that arrive together into one run, and all but one would go untrained.
    TriggerDagRunOperator(task_id="start_pretrain", trigger_dag_id="wenmai_pretrain", conf=handed)
