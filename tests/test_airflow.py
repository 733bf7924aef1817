import json
import os
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
from email import message_from_bytes
from importlib import import_module
from importlib.util import find_spec

import psutil
import pytest
from aiosmtpd.controller import Controller

from pipeline.graph import CORPUS_STAGES, TRAINING_STAGES
from tests.command import SMALL_SETTINGS, corpus, free_port, manifest, wait_until, wenmai
from tests.common_crawl import Server, pages_of
from tests.finetuning.made_up import model, task
from tests.scheduler import started

__all__ = ["model", "task"]

OLD, NEW = "CC-MAIN-2026-47", "CC-MAIN-2026-51"
DAGS = {"wenmai_corpus": CORPUS_STAGES, "wenmai_refresh": CORPUS_STAGES, "wenmai_pretrain": TRAINING_STAGES}
SECRET = "a secret of the Connection"


@pytest.mark.parametrize("name", DAGS)
def test_a_dag_has_a_task_for_each_stage_wired_as_the_graph(monkeypatch, tmp_path, name):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    dag, stages = import_module(f"dags.{name}").dag, DAGS[name]
    assert (dag.dag_id, bool(dag.doc_md)) == (name, True)
    assert all(dag.params.get_param(field).description for field in dag.params)
    assert dag.get_task(stages[0].name).upstream_task_ids == {"check", "wait_for_turn"}
    for stage in stages[1:]:
        needs = {"group_files"} if stage.name == "extract" else set(stage.needs)
        assert dag.get_task(stage.name).upstream_task_ids == {"check", *needs}
    assert all(task.retries and task.execution_timeout for task in dag.tasks)
    assert (dag.is_paused_upon_creation, dag.catchup) == (name == "wenmai_refresh" or None, False)


def test_parsing_the_dags_imports_nothing_heavy(tmp_path):
    heavy = "{'numba', 'pyarrow', 'pyspark', 'torch', 'sklearn'}"
    modules = ", ".join(f"dags.{name}" for name in (*DAGS, "wenmai_distill", "plugin"))
    code = f"import sys, {modules}; print({heavy} & sys.modules.keys())"
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"AIRFLOW_HOME": str(tmp_path)})
    assert printed.splitlines()[-1] == b"set()"


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    class Mailbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(message_from_bytes(envelope.content))
            return "250 OK"

    mail, home = Mailbox(), tmp_path_factory.mktemp("airflow")
    post = Controller(mail, "127.0.0.1", free_port())
    post.start()
    smtp = {
        "conn_type": "smtp",
        "host": "127.0.0.1",
        "port": post.port,
        "extra": {"disable_ssl": True, "disable_tls": True},
    }
    variables = {
        "AIRFLOW__WENMAI__RETRY_SECONDS": "1",
        "AIRFLOW__WENMAI__NOTIFIER": "airflow.providers.smtp.notifications.smtp.SmtpNotifier",
        "AIRFLOW__WENMAI__NOTIFIER_OPTIONS": '{"to": "ops@example.com", "from_email": "airflow@example.com"}',
        "AIRFLOW_CONN_SMTP_DEFAULT": json.dumps(smtp),
    }
    with started(home, **variables) as running:
        running.mail = mail
        yield running
    post.stop()


@pytest.fixture
def browser(airflow):
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        flags = ["--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        page = playwright.chromium.launch(executable_path=chromium, args=flags).new_page(
            viewport={"width": 1500, "height": 1300}
        )
        page.set_default_timeout(90_000)
        page.goto(airflow.address)
        page.fill("input[name=username]", "admin")
        page.fill("input[name=password]", airflow.password)
        page.click("button[type=submit]")
        page.wait_for_url(lambda url: "/auth/" not in url)
        yield page


def results(page, airflow, run):
    page.goto(airflow.address + run.removeprefix("/api/v2").replace("dagRuns", "runs"))
    page.get_by_role("link", name="Results").click()
    return page.frame_locator("iframe")


def driver_of(stage):
    found = (
        p
        for p in psutil.process_iter(["cmdline"])
        if any(w.endswith("submitted.py") for w in (p.info["cmdline"] or [])[:2])
    )
    return next((process for process in found if stage in process.info["cmdline"]), None)


@pytest.mark.slow
def test_a_run_from_the_form_survives_a_kill_and_shows_its_results(airflow, browser, sample, demo, tmp_path):
    out = tmp_path / "工作 $(区) {{ ds }}"
    browser.goto(f"{airflow.address}/dags/wenmai_corpus")
    browser.get_by_role("button", name="Trigger").first.click()
    fields = {"out": out, "inputs": sample / "crawl", "reference": sample / "reference", "recipe": "t5-demo"}
    for name, value in fields.items():
        browser.fill(f"#element_{name}", str(value))
    browser.screenshot(path=tmp_path / "form.png")
    browser.get_by_text("Settings and connections").click()
    browser.fill("#element_settings", "\n".join(SMALL_SETTINGS))
    browser.get_by_role("dialog").get_by_role("button", name="Trigger", exact=True).click()
    (run,) = wait_until(lambda: airflow.runs("wenmai_corpus"), pause=1)

    psutil.Process(int(wait_until(lambda: driver_of("filter"), 300, 0.2).cmdline()[-1])).kill()
    refused = wenmai("corpus", "--out", out)
    assert (refused.status, "Another job" in refused.err) == (1, True)
    assert airflow.wait(run) == "success"
    assert airflow.tasks(run)["filter"]["try_number"] == 2
    assert f"keeps {manifest(demo, 1)['counts']['kept']} of" in airflow.log(run, "summary")
    assert wenmai("docs", out, "--all").records == wenmai("docs", demo, "--all").records
    assert manifest(out, 1)["files"] == manifest(demo, 1)["files"]
    results(browser, airflow, run).get_by_role("heading", name="Release 1").wait_for()
    browser.screenshot(path=tmp_path / "report.png")

    (training,) = airflow.runs("wenmai_pretrain")
    assert airflow.wait(training) == "success"
    weights = "runs/t5-demo/hf/model.safetensors"
    assert (out / weights).read_bytes() == (demo / weights).read_bytes()
    results(browser, airflow, training).get_by_text("held-out loss").wait_for()
    browser.screenshot(path=tmp_path / "losses.png")
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(f"{airflow.address}/wenmai/results/wenmai_corpus/{run.rpartition('/')[2]}")


@pytest.mark.slow
def test_a_scheduled_refresh_takes_a_second_crawl_through_faults_and_meets_the_gate(airflow, workspace, articles, s3):
    with Server() as server:
        server.publish(OLD, pages_of("old", articles[-8:]))
        settings = {"base_url": server.url, "files": 3, "pause": 0.01}
        corpus(
            workspace,
            "latest",
            *(word for key, value in settings.items() for word in ("--set", f"crawl.{key}={value}")),
        )
        s3.put(str(workspace), "bucket/refreshed", recursive=True)
        s3.rm("bucket/refreshed/.lock")
        server.publish(NEW, pages_of("new", articles[-16:-8]))
        server.faults[".warc.gz"] += [503, "cut", 503, "cut", 429]

        extra = {"endpoint_url": os.environ["AWS_ENDPOINT_URL"], "region_name": "us-east-1"}
        keys = {"conn_type": "aws", "login": "test", "password": SECRET, "extra": json.dumps(extra)}
        airflow.call("/api/v2/connections", {"connection_id": "wenmai_s3", **keys})
        stored = {"out": "s3://bucket/refreshed", "recipe": "t5-demo", "settings": ["gate.min_documents=100000"]}
        airflow.call("/api/v2/variables", {"key": "wenmai_refresh", "value": json.dumps(stored)})
        assert not airflow.runs("wenmai_refresh")
        trained = airflow.runs("wenmai_pretrain")
        run = airflow.switch_on("wenmai_refresh")
        assert (airflow.wait(run), airflow.call(run)["run_type"]) == ("failed", "scheduled")
        assert not server.faults[".warc.gz"]
        assert json.loads(s3.cat("bucket/refreshed/releases/3/manifest.json"))["crawls"][NEW]["files"] == 3
        assert "Release 3 is held: it has" in airflow.log(run, "gate")
        assert airflow.runs("wenmai_pretrain") == trained
        assert not s3.exists("bucket/refreshed/.claim")
        request = urllib.request.Request(f"{airflow.address}/wenmai/results/wenmai_refresh/{run.rpartition('/')[2]}")
        request.add_header("Authorization", f"Bearer {airflow.token}")
        assert b"The gate held this release" in urllib.request.urlopen(request).read()

        again = airflow.trigger("wenmai_refresh")
        assert (airflow.wait(again), airflow.tasks(again)["fetch"]["state"]) == ("success", "skipped")
    written = [
        *(path.read_bytes() for path in airflow.home.glob("logs/**/*.log")),
        *s3.cat("bucket/refreshed/**/*.json").values(),
    ]
    assert not any(SECRET.encode() in data for data in written)


@pytest.mark.slow
def test_one_chain_pretrains_finetunes_distils_and_exports(airflow, browser, workspace, task, model, tmp_path):
    small = {"task": str(task("pairs")), "out": str(tmp_path / "small"), "method": "multi-teacher"}
    small |= {"student": str(model("bert")), "corpus": str(workspace)}
    small["settings"] = ["train.steps=80", "finetune.learning_rate=0.002", "distill.general_examples=100"]
    run = airflow.trigger(
        "wenmai_pretrain", out=str(workspace), name="chain", settings=["train.steps=6"], distill=small
    )
    assert airflow.wait(run) == "success"
    (distilling,) = airflow.runs("wenmai_distill")
    assert airflow.wait(distilling) == "success"
    assert json.loads((tmp_path / "small/teacher/hf/config.json").read_text())["model_type"] == "t5"
    assert json.loads((tmp_path / "small/scores.json").read_text())["score"] > 0.9
    assert (tmp_path / "small/onnx/model-int8.onnx").exists()
    results(browser, airflow, distilling).get_by_role("cell", name="int4").wait_for()


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("zh_core_web_sm"), reason="needs `wenmai tagger`")
def test_annotation_goes_through_spark_submit(airflow, workspace):
    settings = ["train.steps=2", "annotate.characters=1"]
    run = airflow.trigger("wenmai_pretrain", out=str(workspace), recipe="lert-demo", settings=settings)
    assert airflow.wait(run) == "success"
    assert "spark-submit" in airflow.log(run, "annotate")
    assert (workspace / "runs/lert-demo/hf/config.json").exists()


@pytest.mark.slow
def test_a_run_queues_behind_another_job(airflow, workspace):
    from pipeline.workspace.lock import locked

    with locked(workspace / "runs/t5-demo"):
        run = airflow.trigger("wenmai_pretrain", out=str(workspace))
        wait_until(lambda: airflow.tasks(run)["wait_for_turn"]["state"] == "up_for_reschedule", pause=1)
    assert airflow.wait(run) == "success"


@pytest.mark.slow
def test_a_mistake_in_the_form_fails_the_first_task_with_its_message_and_a_mail(airflow, sample, tmp_path):
    with pytest.raises(urllib.error.HTTPError, match="400"):
        airflow.trigger(out=str(tmp_path / "w"), crawl="CC-MAIN-2026; true")
    airflow.mail.clear()
    run = airflow.trigger(out=str(tmp_path / "w"), inputs=[str(sample / "crawl")], settings=["quality.treshold=1"])
    assert airflow.wait(run) == "failed"
    assert "The nearest is quality.threshold" in airflow.log(run, "check")
    assert not (tmp_path / "w").exists()
    assert "check" in wait_until(lambda: airflow.mail)[0]["Subject"]


@pytest.mark.slow
def test_airflow_listens_on_loopback_only(airflow):
    services = {service.pid for service in psutil.Process(airflow.process.pid).children(recursive=True)}
    connections = [connection for connection in psutil.net_connections() if connection.pid in services]
    assert {c.laddr.ip for c in connections if c.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
