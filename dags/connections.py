"""Takes S3's keys from a Connection. They reach Wenmai as variables of the process, and are stored nowhere."""

import os
from typing import Any

from airflow.sdk import BaseHook
from airflow.sdk.exceptions import AirflowNotFoundException

from pipeline.errors import UsageError

SPARK, S3 = "wenmai_spark", "wenmai_s3"


def connection(name: str) -> Any:
    try:
        return BaseHook.get_connection(name)
    except AirflowNotFoundException:
        raise UsageError(f"Airflow has no Connection {name}. Add it under Admin, Connections.") from None


def s3_variables(name: str | None) -> dict[str, str]:
    """The fields are those of the Amazon provider's Connections."""
    try:
        found = connection(name or S3)
    except UsageError:
        if name:
            raise
        return {}
    variables = {
        "AWS_ACCESS_KEY_ID": found.login,
        "AWS_SECRET_ACCESS_KEY": found.password,
        "AWS_SESSION_TOKEN": found.extra_dejson.get("aws_session_token"),
        "AWS_DEFAULT_REGION": found.extra_dejson.get("region_name"),
        "AWS_ENDPOINT_URL": found.extra_dejson.get("endpoint_url"),
    }
    return {key: value for key, value in variables.items() if value}


def use_s3(name: str | None) -> None:
    os.environ.update(s3_variables(name))
