"""A standalone Spark master with two workers, and input and workspace on a local S3 server."""

import os
import subprocess
import sys
import sysconfig
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
import transformers

from tests.command import EXECUTABLE, SMALL, can_mount, free_port, listens, outcome, wait_until

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PACKAGES = Path(sysconfig.get_path("purelib"))
SPARK_CLASS = PACKAGES / "pyspark/bin/spark-class"
SIGNED = "batches/0001/signatures/*.json"
# Lays an empty file system over each folder before `--`, for this command alone.
HIDING = 'while [ "$1" != -- ]; do mount -t tmpfs tmpfs "$1"; shift; done; shift; exec "$@"'


@pytest.fixture(scope="module")
def wheel_python(tmp_path_factory):
    """Has Wenmai from its wheel, and borrows the dependencies."""
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT], check=True, capture_output=True
    )
    subprocess.run([sys.executable, "-m", "venv", folder / "env"], check=True)
    subprocess.run([folder / "env/bin/pip", "install", "--quiet", "--no-deps", *folder.glob("*.whl")], check=True)
    (next(folder.glob("env/lib/*/site-packages")) / "dependencies.pth").write_text(str(PACKAGES))
    return folder / "env/bin/python"


def stop(process):
    for member in (*process.children(recursive=True), process):
        with suppress(psutil.NoSuchProcess):
            member.kill()


@pytest.fixture
def cluster(tmp_path, sample, demo):
    """The workers see neither the checkout, the input, the driver's files nor each other's, and have no credentials."""
    if not can_mount():
        pytest.skip("needs a mount namespace")
    for name in ("driver", "worker"):
        (tmp_path / name).mkdir()
    hidden = [
        tmp_path / "driver",
        tmp_path / "worker",
        sample,
        demo,
        *(ROOT / n for n in ("pipeline", "spark_jobs", "training")),
    ]
    port, scratch = free_port(), str(tmp_path / "worker")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | {
        "AWS_EC2_METADATA_DISABLED": "true",
        "SPARK_HOME": str(PACKAGES / "pyspark"),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": scratch,
        "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
    }
    url, where = f"spark://127.0.0.1:{port}", ["--host", "127.0.0.1", "--webui-port", "0"]
    master = [SPARK_CLASS, "org.apache.spark.deploy.master.Master", *where, "--port", str(port)]
    worker = [SPARK_CLASS, "org.apache.spark.deploy.worker.Worker", url, *where, "-c", "1", "-m", "1g", "-d", scratch]
    with ExitStack() as stack:

        def launch(command):
            log = stack.enter_context((tmp_path / "cluster.log").open("a"))
            process = stack.enter_context(psutil.Popen(command, env=environment, stdout=log, stderr=log, cwd=tmp_path))
            stack.callback(stop, process)
            return process

        services = [launch(master)]
        wait_until(lambda: listens(port))
        services += [launch(["unshare", "-rm", "bash", "-c", HIDING, "bash", *hidden, "--", *worker]) for _ in range(2)]
        yield url, services


def test_a_cluster_that_loses_an_executor_gives_the_corpus_and_model_of_one_machine(
    s3, cluster, wheel_python, sample, demo, tmp_path
):
    url, (master, *workers) = cluster
    s3.put(str(sample), "bucket/sample", recursive=True)
    parts = len(list(demo.glob(SIGNED)))
    inputs = ["s3://bucket/sample/crawl", "--reference", "s3://bucket/sample/reference"]
    command = [EXECUTABLE, "run", *inputs, "--out", "s3://bucket/cluster", *SMALL, "--set", f"spark.master={url}"]
    environment = os.environ | {"PYSPARK_PYTHON": str(wheel_python), "TMPDIR": str(tmp_path / "driver")}
    with psutil.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as driver:
        wait_until(lambda: len(s3.glob(f"bucket/cluster/{SIGNED}")) == parts or driver.poll() is not None, 600)
        assert driver.poll() is None, driver.stdout.read()
        family = [
            member for process in (master, *workers, driver) for member in (process, *process.children(recursive=True))
        ]
        listening = {
            c.laddr.ip for member in family for c in member.net_connections() if c.status == psutil.CONN_LISTEN
        }
        assert {ip.removeprefix("::ffff:") for ip in listening} <= {"127.0.0.1", "::1"}
        assert all(len(worker.children(recursive=True)) > 2 for worker in workers)  # both have run tasks
        stop(workers[0].children()[0])
        log, _ = driver.communicate()
    assert driver.returncode == 0, log
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in log + (tmp_path / "cluster.log").read_text()
    assert outcome("s3://bucket/cluster") == outcome(demo)

    s3.get("bucket/cluster/runs/t5-demo/hf", str(tmp_path / "hf"), recursive=True)
    assert transformers.AutoConfig.from_pretrained(tmp_path / "hf").model_type == "t5"
    assert (tmp_path / "hf/model.safetensors").read_bytes() == (demo / "runs/t5-demo/hf/model.safetensors").read_bytes()
    again = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert {line.partition(": ")[2] for line in again.stderr.splitlines()} == {"nothing to do"}
