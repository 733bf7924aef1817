"""Turns stages of the graph into Airflow tasks, and a run's form into a job. No value passes through a shell."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

from airflow.sdk import Param, task
from airflow.sdk.exceptions import AirflowFailException

from pipeline.errors import UsageError
from pipeline.graph import Stage, check, run_stage
from pipeline.job import Job
from pipeline.settings.loading import parse
from pipeline.workspace.layout import Workspace

Params = Mapping[str, Any]

# Stages resume, so a retry costs little. Each task takes the workspace's or the run's lock, so they go one at a time.
DAG_OPTIONS: dict[str, Any] = {
    "schedule": None,
    "max_active_runs": 1,
    "max_active_tasks": 1,
    "default_args": {"retries": 2, "retry_delay": timedelta(seconds=30)},
    "tags": ["wenmai"],
}


def text(title: str, description: str, default: str | None = None) -> Param:
    return Param(default, type=["null", "string"], title=title, description=description)


def lines(title: str, description: str) -> Param:
    return Param(None, type=["null", "array"], items={"type": "string"}, title=title, description=description)


def form(**fields: Param) -> dict[str, Any]:
    """The fields of every DAG, around `fields`."""
    return {
        "out": Param(
            type="string", minLength=1, title="Workspace", description="A folder on the worker, or s3://BUCKET/PREFIX."
        ),
        **fields,
        "settings": lines("Settings", "section.key=value, one a line."),
        "config": text("Settings file", "A TOML file on the worker. The lines above win over it."),
    }


def job_from(params: Params, **fields: Any) -> Job:
    config = Path(params["config"]) if params["config"] else None
    return Job(Workspace.at(params["out"]), parse(config, filter(None, params["settings"] or [])), **fields)


@contextmanager
def mistakes_fail_at_once() -> Iterator[None]:
    """A mistake in the form would fail every retry too."""
    try:
        yield
    except UsageError as error:
        raise AirflowFailException(str(error)) from None


def stage_tasks(stages: Sequence[Stage], make_job: Callable[[Params], Job]) -> Any:
    """A task `check`, then one for each stage, wired as in the graph. Returns the last."""

    @task(task_id="check", doc_md="Refuse a run that cannot succeed, before anything is written.", retries=0)
    def check_job(params: Params | None = None) -> None:
        with mistakes_fail_at_once():
            check(make_job(params or {}))

    def run(name: str, params: Params | None = None) -> float | None:
        with mistakes_fail_at_once():
            return run_stage(make_job(params or {}), name)

    checked = check_job()
    tasks: dict[str, Any] = {}
    for stage in stages:
        tasks[stage.name] = task(task_id=stage.name, doc_md=stage.about)(run)(stage.name)
        tasks[stage.name].set_upstream([tasks[need] for need in stage.needs if need in tasks] or checked)
    return tasks[stages[-1].name]
