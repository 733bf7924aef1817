"""The one Spark context of a process. It starts when a stage first has work for it."""

import atexit
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.errors import UsageError, WenmaiError
from pipeline.job import Job
from pipeline.progress import log

if TYPE_CHECKING:
    from pyspark import SparkContext

OLDEST_JAVA = 17
_MASTER = re.compile(r"local(\[(\*|[1-9]\d*)(\s*,\s*\d+)?\])?|local-cluster\[.+\]|yarn|\w+://.+")
_ON_THIS_MACHINE = re.compile(r"local|spark://(127\.0\.0\.1|localhost):")
# Tasks open object stores and crawls themselves. These reach them with each task, and are in no Spark property or log.
_PASSED_ON = re.compile(
    r"AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|(DEFAULT_)?REGION|ENDPOINT_URL\w*|EC2_\w+)|FSSPEC_S3\w*"
    r"|(?i:(https?|all|no)_proxy)|(AWS|REQUESTS|CURL)_CA_BUNDLE|SSL_CERT_FILE|AWS_(REQUEST|RESPONSE)_CHECKSUM_\w+"
)
_INSTALL = "Install it with `sudo apt install default-jre-headless` or `brew install openjdk@17`, or set JAVA_HOME."


def check_java(job: Job) -> str:
    master = job.settings.spark.master
    if not _MASTER.fullmatch(master):
        raise UsageError(f"spark.master = {master!r} is no master URL. Try local[4] or spark://HOST:7077.")
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(Path(home, "bin/java") if home else "java")
    if java is None:
        where = f"in JAVA_HOME, which is {home}" if home else "on the PATH"
        raise WenmaiError(f"Spark needs Java {OLDEST_JAVA} or newer, and there is none {where}. {_INSTALL}")
    answer = subprocess.run([java, "-version"], capture_output=True, text=True, check=False).stderr
    version = re.search(r'version "(\d+)', answer)
    if version is None or int(version[1]) < OLDEST_JAVA:
        raise WenmaiError(f"Spark needs Java {OLDEST_JAVA} or newer, and {java} is not. {_INSTALL}")
    return f"{java} is Java {version[1]}."


def context(job: Job) -> SparkContext:
    from pyspark import SparkContext

    spark = SparkContext._active_spark_context or _start(job)
    spark.environment.update({name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)})
    return spark


def prepare(job: Job) -> dict[str, str]:
    """Set the variables that the driver's JVM is to start with, and return Spark's properties."""
    check_java(job)
    settings = job.settings.spark
    options = [f'"-Dlog4j2.configurationFile={Path(str(resources.files(__package__)), "log4j2.properties").as_uri()}"']
    if _ON_THIS_MACHINE.match(settings.master):
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    properties = {
        "spark.app.name": "wenmai",
        "spark.master": settings.master,
        "spark.python.daemon.module": "spark_jobs.daemon",
        "spark.shuffle.readHostLocalDisk": "false",  # executors on one host may be in containers of their own
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    if settings.master.startswith("local"):
        os.environ["PYSPARK_PYTHON"] = sys.executable
        # The work is in Python, and the JVM only moves blocks. Its optimising compiler would cost more than it saves.
        options += ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        # Over TCP each task waits 40 ms for an acknowledgement. A socket's path has to be short, as TMPDIR may not be.
        sockets = tempfile.mkdtemp(prefix="wenmai-", dir="/tmp")
        atexit.register(shutil.rmtree, sockets, ignore_errors=True)
        properties |= {
            "spark.python.unix.domain.socket.enabled": "true",
            "spark.python.unix.domain.socket.dir": sockets,
        }
    properties["spark.driver.extraJavaOptions"] = " ".join(options)
    return {key: str(value) for key, value in (properties | settings.conf).items()}


def _start(job: Job) -> SparkContext:
    from pyspark import SparkConf, SparkContext

    properties = prepare(job)
    log.info("Starting Spark on %s", job.settings.spark.master)
    logging.getLogger("py4j").setLevel(logging.WARNING)  # it reports each connection that it closes
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # Wenmai uses no pandas
    conf = SparkConf().setAll(list(properties.items()))
    try:
        return SparkContext(conf=conf)
    except Exception as error:
        raise WenmaiError(f"Spark did not start: {' '.join(str(error).splitlines()[:2])}") from error
