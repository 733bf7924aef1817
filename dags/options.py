"""What all the DAGs have in common. An operator amends it in the section `[wenmai]` of Airflow's configuration."""

import json
from datetime import timedelta
from pkgutil import resolve_name
from typing import Any

from airflow.sdk import conf

_DEFAULTS = {
    "corpus_pool": "default_pool",
    "training_pool": "default_pool",
    "corpus_hours": "168",
    "training_hours": "720",
    "retry_seconds": "30",
    "refresh_schedule": "@weekly",
    "notifier": "",
    "notifier_options": "{}",
}


def option(name: str) -> str:
    return conf.get("wenmai", name, fallback=_DEFAULTS[name])


def dag_options(kind: str) -> dict[str, Any]:
    """`kind` is `corpus` or `training`. Stages resume, so a retry costs little."""
    notifier = option("notifier") and resolve_name(option("notifier"))(**json.loads(option("notifier_options")))
    return {
        "max_active_tasks": 1,  # of one run: each takes the workspace's or the training run's lock
        "default_args": {
            "retries": 3,
            "retry_delay": timedelta(seconds=float(option("retry_seconds"))),
            "retry_exponential_backoff": 2,
            "execution_timeout": timedelta(hours=float(option(f"{kind}_hours"))),
            "pool": option(f"{kind}_pool"),
            "on_failure_callback": notifier or None,
        },
        "tags": ["wenmai"],
    }
