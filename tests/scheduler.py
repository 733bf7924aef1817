"""Starts Airflow as `make airflow` does, and calls its API."""

import json
import os
import signal
import subprocess
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from tests.command import free_port, wait_until


class Airflow:
    def __init__(self, process, home):
        self.process, self.home = process, home
        printed = dict(process.stdout.readline().split() for _ in range(3))
        self.address, self.token, self.password = printed["Address:"], "", printed["Password:"]
        self.token = self.call("/auth/token", {"username": "admin", "password": self.password})["access_token"]

    def call(self, path, body=None, method=None):
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self.token}"}
        request = urllib.request.Request(
            self.address + path, body and json.dumps(body).encode(), headers, method=method
        )
        with urllib.request.urlopen(request) as response:
            return json.load(response)

    def trigger(self, dag="wenmai_corpus", **conf):
        run = self.call(f"/api/v2/dags/{dag}/dagRuns", {"logical_date": None, "conf": conf})
        return f"/api/v2/dags/{dag}/dagRuns/{quote(run['dag_run_id'])}"

    def switch_on(self, dag):
        """Returns the run that the schedule then starts."""
        self.call(f"/api/v2/dags/{dag}", {"is_paused": False}, "PATCH")
        (run,) = wait_until(lambda: self.runs(dag), pause=1)
        return run

    def runs(self, dag):
        found = self.call(f"/api/v2/dags/{dag}/dagRuns?order_by=id")["dag_runs"]
        return [f"/api/v2/dags/{dag}/dagRuns/{quote(run['dag_run_id'])}" for run in found]

    def tasks(self, run):
        return {task["task_id"]: task for task in self.call(f"{run}/taskInstances")["task_instances"]}

    def log(self, run, task):
        return json.dumps(self.call(f"{run}/taskInstances/{task}/logs/1"))

    def wait(self, run):
        return wait_until(lambda: (state := self.call(run)["state"]) in ("success", "failed") and state, 900, 1)


@contextmanager
def started(home, **variables):
    environment = os.environ | {"AIRFLOW_HOME": str(home), "PORT": str(free_port())} | variables
    environment = {name: value for name, value in environment.items() if not name.startswith("AWS_")}
    script = Path(__file__).parents[1] / "infra/airflow.sh"
    with subprocess.Popen(["bash", script], env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Airflow(process, home)
        finally:
            process.send_signal(signal.SIGTERM)
