"""The fields of the DAGs' forms, and the job that a filled-in form asks for."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from airflow.sdk import Param

from pipeline.errors import UsageError
from pipeline.job import Job
from pipeline.settings.loading import Overrides, parse
from pipeline.workspace.layout import Workspace

Params = Mapping[str, Any]

WORKSPACE = "A folder on the worker, or s3://BUCKET/PREFIX."
RECIPE = "What to train on each release: a name such as t5-demo, or a TOML file. If it is empty, nothing trains."
_ADVANCED = "Settings and connections"


def text(title: str, description: str, **schema: Any) -> Param:
    return Param(None, type=["null", "string"], title=title, description=description, **schema)


def required(title: str, description: str, **schema: Any) -> Param:
    return Param(type="string", minLength=1, title=title, description=description, **schema)


def lines(title: str, description: str, section: str | None = None, **item: str) -> Param:
    schema: dict[str, Any] = {"items": {"type": "string", **item}} | ({"section": section} if section else {})
    return Param(None, type=["null", "array"], title=title, description=description, **schema)


def number(title: str, description: str) -> Param:
    return Param(None, type=["null", "integer"], minimum=1, title=title, description=description)


def switch(title: str, description: str) -> Param:
    return Param(False, type="boolean", title=title, description=description)


def form(**fields: Param) -> dict[str, Any]:
    """`fields`, and those of every DAG."""
    return fields | {
        "settings": lines("Settings", "section.key=value, one a line.", _ADVANCED, pattern=r"^\s*([\w.-]+\s*=.*)?$"),
        "config": text("Settings file", "A TOML file on the worker. The lines above win over it.", section=_ADVANCED),
        "spark_connection": text("Spark", "A Spark Connection. By default, wenmai_spark.", section=_ADVANCED),
        "s3_connection": text(
            "S3", "A Connection with S3's keys. By default, wenmai_s3 if it exists.", section=_ADVANCED
        ),
    }


def overrides_from(params: Params, *assignments: str) -> Overrides:
    config = Path(params["config"]) if params["config"] else None
    overrides = parse(config, [*filter(str.strip, params["settings"] or []), *assignments])
    if "master" in overrides.get("spark", {}):
        raise UsageError("Under Airflow, spark.master comes from the Spark Connection. Leave it out of the settings.")
    return overrides


def job_from(params: Params, *assignments: str, **fields: Any) -> Job:
    return Job(Workspace.at(params["out"]), overrides_from(params, *assignments), **fields)
