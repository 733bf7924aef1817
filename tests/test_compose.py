"""infra/compose.yaml, with each service's own command and variables, as processes. No Docker engine is used."""

import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from tests.command import EXECUTABLE, wait_until
from tests.isolated import Isolated, can_isolate

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]


def program(name):
    return shutil.which(name) or pytest.skip(f"needs {name} on the PATH")


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    secrets = tmp_path_factory.mktemp("compose") / "env"
    subprocess.run(["bash", ROOT / "infra/secrets.sh", secrets], check=True)
    assert secrets.stat().st_mode & 0o777 == 0o600
    command = [program("docker-compose"), "-f", ROOT / "infra/compose.yaml", "--env-file", secrets, "config"]
    return json.loads(subprocess.check_output([*command, "--format", "json"]))["services"]


def test_the_dockerfile_passes_hadolint():
    subprocess.run([program("hadolint"), ROOT / "infra/Dockerfile"], check=True)


def test_ports_are_published_on_loopback_only(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}


def test_the_services_make_a_corpus_together(services, sample, tmp_path):
    postgres, weed = Path(program("initdb")).resolve().parent, program("weed")
    pytest.importorskip("psycopg", reason="needs the extra `postgres`")
    if not can_isolate():
        pytest.skip("needs root")
    (tmp_path / "hosts").write_text(f"127.0.0.1 localhost {os.uname().nodename} {' '.join(services)}\n")
    image = {  # what the Dockerfile sets
        "PATH": f"{EXECUTABLE.parent}:{os.environ['PATH']}",
        "PYSPARK_PYTHON": str(EXECUTABLE.with_name("python")),
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "dags"),
        "SPARK_HOME": f"{sysconfig.get_path('purelib')}/pyspark",
        "SPARK_WORKER_CORES": "1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "HOME": str(tmp_path),
    }
    with Isolated(f"mount --bind {tmp_path}/hosts /etc/hosts && mount -t tmpfs -o mode=777 tmpfs /mnt") as inside:

        def start(name, *before, after=(), cwd=tmp_path):
            command, variables = services[name].get("command") or [], services[name].get("environment", {})
            with (tmp_path / f"{name}.log").open("a") as log:
                return inside.start(*before, *command, *after, env=image | variables, cwd=cwd, stdout=log, stderr=log)

        # As the images of Postgres and SeaweedFS start them.
        nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        first = 'echo "$POSTGRES_PASSWORD" >word && $0/initdb pg -U $POSTGRES_USER -E UTF8 -A md5 --pwfile word'
        database = 'echo "CREATE DATABASE $POSTGRES_USER" | $0/postgres --single -D /mnt/pg postgres'
        start(
            "postgres",
            *nobody,
            "sh",
            "-c",
            f"{first} && {database} && exec $0/postgres -D /mnt/pg -k /mnt",
            postgres,
            cwd="/mnt",
        )
        start("s3", weed, after=[f"-dir={tmp_path}"])
        start("spark-master")
        wait_until(lambda: not inside.run(postgres / "pg_isready", "-h", "127.0.0.1").returncode, 60, 0.5)
        assert start("airflow-init", cwd=ROOT / "infra").wait() == 0
        for name in ("airflow-api", "airflow-scheduler", "airflow-dags", "spark-worker", "spark-worker"):
            start(name)

        keys = services["s3"]["environment"] | {"AWS_ENDPOINT_URL": "http://s3:8333", "AWS_DEFAULT_REGION": "us-east-1"}
        upload = "import s3fs, sys; s3 = s3fs.S3FileSystem(); s3.call_s3('create_bucket', Bucket='data')"
        upload += "; s3.put(*sys.argv[1:], True)"
        for words, variables in [(upload, keys | {"AWS_SECRET_ACCESS_KEY": "wrong"}), (upload, keys)]:
            done = inside.run("python", "-c", words, sample, "data/sample", env=image | variables)
            assert (done.returncode == 0) == (variables is keys), done.stderr

        def airflow(*words):
            return inside.run("airflow", *words, env=image | services["airflow-api"]["environment"])

        conf = {"out": "s3://data/w", "inputs": ["s3://data/sample/crawl"], "reference": ["s3://data/sample/reference"]}
        conf = json.dumps(conf | {"settings": ["gpt.tokens=20000"]})
        wait_until(lambda: not airflow("dags", "details", "wenmai_corpus").returncode, pause=2)
        assert airflow("dags", "trigger", "wenmai_corpus", "-r", "one", "-c", conf).returncode == 0

        def state():
            query = [postgres / "psql", "-Atc", "select state from dag_run", "-h", "postgres", "-U", "airflow"]
            word = services["postgres"]["environment"]["POSTGRES_PASSWORD"]
            return inside.run(*query, env=image | {"PGPASSWORD": word}).stdout.strip()

        assert wait_until(lambda: (now := state()) in ("success", "failed") and now, 1200, 3) == "success"
        assert "Registering app wenmai" in (tmp_path / "spark-master.log").read_text()
        assert inside.run(EXECUTABLE, "status", "s3://data/w", "--verify", env=image | keys).returncode == 0
        assert inside.run(EXECUTABLE, "docs", "s3://data/w", env=image | keys).stdout.count("\n") > 250
