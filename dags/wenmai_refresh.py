"""Adds the crawls that are new since a workspace's last, with its stored settings and scope, as `wenmai refresh` does.

It starts paused. Before switching it on, set the Variable `wenmai_refresh` to this form's fields as JSON, such as
`{"out": "s3://bucket/workspace"}`. A run that is triggered by hand can fill them in instead.

With no new crawl, its tasks are skipped. A refresh that broke off is finished by the next.
"""

from dataclasses import replace
from datetime import UTC, datetime

from airflow.sdk import DAG, Variable

from dags import forms
from dags.options import dag_options, option
from dags.releasing import release_tasks
from dags.stage_tasks import checked
from pipeline.errors import UsageError
from pipeline.job import Job

FORM = forms.form(out=forms.text("Workspace", forms.WORKSPACE), recipe=forms.text("Recipe", forms.RECIPE))


def with_stored_fields(params: forms.Params) -> forms.Params:
    stored = Variable.get("wenmai_refresh", {}, deserialize_json=True)
    if not isinstance(stored, dict) or not stored.keys() <= FORM.keys():
        raise UsageError(f"The Variable wenmai_refresh has to be a JSON object with fields among: {', '.join(FORM)}.")
    fields = {name: params[name] or stored.get(name) for name in FORM}
    if not fields["out"]:
        raise UsageError('Name the workspace, in the form or in the Variable wenmai_refresh: {"out": "..."}.')
    return fields


def refresh_job(params: forms.Params) -> Job | None:
    from pipeline.crawl.planning import refreshing

    job = refreshing(forms.job_from(params))
    return job and replace(job, recipe=params["recipe"] or "").on_release(max(job.workspace.releases(), default=0) + 1)


with DAG(
    "wenmai_refresh",
    description="Takes in each new crawl",
    doc_md=__doc__,
    params=FORM,
    schedule=option("refresh_schedule"),
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    catchup=False,
    is_paused_upon_creation=True,
    max_active_runs=1,
    **dag_options("corpus"),
) as dag:
    release_tasks(checked(refresh_job, with_stored_fields))
