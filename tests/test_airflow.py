import json
import os
import signal
import subprocess
import time
import urllib.request
from importlib import import_module
from pathlib import Path

import psutil
import pytest

from pipeline.graph import CORPUS_STAGES, TRAINING_STAGES
from tests.command import SMALL_SETTINGS, free_port, manifest, wenmai


@pytest.mark.parametrize(("name", "stages"), [("wenmai_corpus", CORPUS_STAGES), ("wenmai_pretrain", TRAINING_STAGES)])
def test_a_dag_has_a_task_for_each_stage_wired_as_the_graph(monkeypatch, tmp_path, name, stages):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    dag = import_module(f"dags.{name}").dag
    assert dag.dag_id == name
    assert dag.get_task(stages[0].name).upstream_task_ids == {"check"}
    for stage in stages[1:]:
        assert dag.get_task(stage.name).upstream_task_ids == set(stage.needs)


class Airflow:
    def __init__(self, process):
        self.process = process
        printed = dict(process.stdout.readline().split() for _ in range(3))
        self.address, self.token = printed["Address:"], ""
        login = {"username": printed["User:"], "password": printed["Password:"]}
        self.token = self.call("/auth/token", login)["access_token"]

    def call(self, path, body=None):
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self.token}"}
        request = urllib.request.Request(self.address + path, body and json.dumps(body).encode(), headers)
        with urllib.request.urlopen(request) as response:
            return json.load(response)

    def trigger(self, **conf):
        run = self.call("/api/v2/dags/wenmai_corpus/dagRuns", {"logical_date": None, "conf": conf})
        return f"/api/v2/dags/wenmai_corpus/dagRuns/{run['dag_run_id']}"

    def wait(self, run):
        for _ in range(450):
            state = self.call(run)["state"]
            if state in ("success", "failed"):
                return state
            time.sleep(2)
        raise TimeoutError(run)


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    environment = os.environ | {"AIRFLOW_HOME": str(tmp_path_factory.mktemp("airflow")), "PORT": str(free_port())}
    script = Path(__file__).parents[1] / "infra/airflow.sh"
    with subprocess.Popen(["bash", script], env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Airflow(process)
        finally:
            process.send_signal(signal.SIGTERM)


@pytest.mark.slow
def test_a_scheduled_run_gives_the_command_lines_corpus_and_starts_training(airflow, sample, demo, tmp_path):
    out = tmp_path / "工作 $(区) {{ ds }}"
    paths = {"inputs": [str(sample / "crawl")], "reference": [str(sample / "reference")]}
    assert airflow.wait(airflow.trigger(out=str(out), settings=SMALL_SETTINGS, **paths)) == "success"
    assert wenmai("docs", out, "--all").records == wenmai("docs", demo, "--all").records
    assert manifest(out, 1)["files"] == manifest(demo, 1)["files"]

    (training,) = airflow.call("/api/v2/dags/wenmai_pretrain/dagRuns")["dag_runs"]
    assert airflow.wait(f"/api/v2/dags/wenmai_pretrain/dagRuns/{training['dag_run_id']}") == "success"
    weights = "runs/t5-demo/hf/model.safetensors"
    assert (out / weights).read_bytes() == (demo / weights).read_bytes()


@pytest.mark.slow
def test_a_mistake_in_the_form_fails_the_first_task_with_its_message(airflow, sample, tmp_path):
    run = airflow.trigger(out=str(tmp_path / "w"), inputs=[str(sample / "crawl")], settings=["quality.treshold=1"])
    assert airflow.wait(run) == "failed"
    assert "The nearest is quality.threshold" in json.dumps(airflow.call(f"{run}/taskInstances/check/logs/1"))
    assert not (tmp_path / "w").exists()


@pytest.mark.slow
def test_airflow_listens_on_loopback_only(airflow):
    services = psutil.Process(airflow.process.pid).children(recursive=True)
    connections = [c for service in services if service.name() != "sleep" for c in service.net_connections()]
    assert {c.laddr.ip for c in connections if c.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
