"""Turns stages of the graph into Airflow tasks. No value passes through a shell or a template.

The task `check` makes the job and hands it to the others as JSON.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from typing import Any

from airflow.sdk import get_current_context, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from dags import connections, spark
from dags.forms import Params
from pipeline.errors import Busy, UsageError
from pipeline.graph import STAGES, Stage, check, run_stage
from pipeline.job import Job
from pipeline.progress import log
from pipeline.workspace.lock import locked, unclaim
from pipeline.workspace.storage import Place

Order = dict[str, Any]  # the job, and the form that it came from

_PARTS_IN_GROUP, _MOST_GROUPS = 8, 64


@contextmanager
def working_on(order: Order) -> Iterator[Job]:
    with mistakes_fail_at_once():
        connections.use_s3(order["form"]["s3_connection"])
        yield Job.from_json(order["job"])


@contextmanager
def mistakes_fail_at_once() -> Iterator[None]:
    """A mistake in the form would fail every retry too."""
    try:
        yield
    except UsageError as error:
        raise AirflowFailException(str(error)) from None


def checked(make_job: Callable[[Params], Job | None], amend: Callable[[Params], Params] = dict) -> Any:
    """The first task. `make_job` returns None if there is nothing to do."""

    @task(
        task_id="check", doc_md="Refuse a run that cannot succeed, before anything is written.", multiple_outputs=False
    )
    def check_job() -> Order:
        context = get_current_context()
        with mistakes_fail_at_once():
            form = dict(amend(context["params"]))
            form["spark_connection"] = form.get("spark_connection") or connections.SPARK
            connections.use_s3(form["s3_connection"])
            job = make_job(form)
            if job is None:
                raise AirflowSkipException("There is nothing new.")
            job = spark.on_connection(job, form["spark_connection"]) if job.until else job
            check(job)
        owner = f"{context['dag'].dag_id} {context['run_id']}"
        return {"job": replace(job, owner=owner).to_json(), "form": form}

    return check_job()


def stage_tasks(stages: Sequence[Stage], order: Any, then: Callable[[Any], Any] = lambda last: last) -> None:
    """A task for each stage, wired as in the graph, under one claim. `then` adds tasks that need the claim too."""

    def folder(job: Job) -> Place:
        return job.workspace.run(job.run_name) if stages[0].makes == "run" else job.workspace.root

    @task.sensor(mode="reschedule", poke_interval=20, timeout=timedelta(days=60).total_seconds())
    def wait_for_turn(order: Order) -> bool:
        """Queue behind any other job that writes to the same place."""
        with working_on(order) as job:
            try:
                with locked(folder(job), job.owner):
                    return True
            except Busy as busy:
                log.info("%s", busy)
                return False

    @task
    def give_way(order: Order) -> None:
        """Let the next job in, whether or not this one has succeeded."""
        with working_on(order) as job:
            unclaim(folder(job), job.owner)

    turn: Any = wait_for_turn(order)
    tasks: dict[str, Any] = {}
    for stage in stages:
        make = task(task_id=stage.name, doc_md=stage.about)(_run)
        needs = [tasks[need] for need in stage.needs if need in tasks] or [turn]
        if stage.name == "extract":
            first = group_files(order)
            tasks[stage.name] = make.partial(name=stage.name, order=order).expand(group=first)
        else:
            first = tasks[stage.name] = make(stage.name, order)
        first.set_upstream(needs)
    then(tasks[stages[-1].name]) >> give_way(order).as_teardown(setups=turn)


@task
def group_files(order: Order) -> list[list[int]]:
    """Divide the parts that are still to be read, so that one failure retries one group."""
    from pipeline.workspace.parts import parts_of, pending

    with working_on(order) as job:
        count = min(len(pending(parts_of(job), "extract")) // _PARTS_IN_GROUP + 1, _MOST_GROUPS)
    return [[number, count] for number in range(count)]


def _run(name: str, order: Order, group: list[int] | None = None) -> None:
    from pipeline.workspace.idle import is_idle

    with working_on(order) as job:
        job = replace(job, group=(group[0], group[1])) if group else job
        if STAGES[name].entry.startswith("spark_jobs.") and not is_idle(job, name):
            connection = order["form"]["spark_connection"]
            spark.submit(job if job.until else spark.on_connection(job, connection), name, connection)
        else:
            run_stage(job, name)
