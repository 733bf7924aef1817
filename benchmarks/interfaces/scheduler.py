"""Each DAG, from its trigger to its end, on the Airflow that `make airflow` starts."""

import re
import subprocess
import sys
import time
from datetime import datetime
from itertools import pairwise

from benchmarks.interfaces.commands import some_pages
from benchmarks.interfaces.formats import CRAWL, NEXT_CRAWL, texts_for
from benchmarks.interfaces.table import Column
from benchmarks.interfaces.training import task_for
from benchmarks.made_up_pages import enlarge
from benchmarks.timing import WENMAI
from pipeline.graph import CORPUS_STAGES
from tests.common_crawl import Server, pages_of
from tests.scheduler import Airflow, started


def time_dags(column: Column) -> None:
    """The workspaces have their models. Small adds 100 pages, and large 2,714."""
    data, out = column.data, str(column.path("workspace"))
    if column.size == "small":
        pages = some_pages(data / "gold", column.path("for-airflow.warc.gz"), 100, start=100)
    else:
        pages = enlarge(data / "crawl", column.path("for-airflow"), range(6, 7))
    with started(column.path("airflow")) as airflow, Server() as server:
        run = _time(column, airflow, "wenmai_corpus", out=out, inputs=[str(pages)])
        column.note("Most that Airflow adds to a stage", max(_added(airflow, run).values()), target=10)

        server.publish(CRAWL, pages_of("old", texts_for(column)[:4]))
        crawl = (CRAWL, f"--set=crawl.base_url={server.url}", "--set=crawl.files=4")
        subprocess.run([WENMAI, "corpus", *crawl, "--out", out, "--until=fetch"], check=True, capture_output=True)
        server.publish(NEXT_CRAWL, pages_of("new", texts_for(column)[4:]))
        airflow.call("/api/v2/variables", {"key": "wenmai_refresh", "value": f'{{"out": "{out}"}}'})
        _time(column, airflow, "wenmai_refresh")
        column.time("`wenmai refresh`, with nothing new", "refresh", out)

        steps = [f"train.steps={column.choose(8, 40)}"]
        _time(column, airflow, "wenmai_pretrain", out=out, name="airflow", settings=steps)
        places = {"teacher": f"{out}/runs/bert-demo", "task": str(task_for(column)), "out": f"{out}-student"}
        _time(column, airflow, "wenmai_distill", **places, finetune=True, settings=["finetune.epochs=1"])


def _time(column: Column, airflow: Airflow, dag: str, **form: object) -> str:
    began = time.monotonic()
    run = airflow.trigger(dag, **form) if form else airflow.switch_on(dag)
    if airflow.wait(run) != "success":
        raise RuntimeError(f"{dag} failed. Its logs are in {airflow.home}.")
    column.note(f"`{dag}`", time.monotonic() - began)
    return run


def _added(airflow: Airflow, run: str) -> dict[str, float]:
    """From the end of the task before to a stage's end, less the time that the stage logs for itself.

    That has most of Spark's start, but not the launch of `spark-submit`, which so counts against Airflow.
    """
    tasks = [task for task in airflow.call(f"{run}/taskInstances")["task_instances"] if task["end_date"]]
    ends = sorted((datetime.fromisoformat(task["end_date"]).timestamp(), task["task_id"]) for task in tasks)
    added = {}
    for (before, _), (end, name) in pairwise(ends):
        if name in {stage.name for stage in CORPUS_STAGES} - {"extract"}:  # whose log is that of a mapped task
            own = re.search(rf"{name}: [^\"]*\((\d+\.\d) s\)", airflow.log(run, name))
            added[name] = round(end - before - float(own[1] if own else 0), 1)
    print(added, file=sys.stderr)
    return added
