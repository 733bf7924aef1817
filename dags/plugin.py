"""Adds the tab Results to a DAG run: its release's report, its loss curves, or its student's table.

The address names only the run. Which file is read follows from what the run's own tasks stored.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from airflow.plugins_manager import AirflowPlugin

# The page has crawled text. It is escaped, and were it not, it could still run nothing and reach nothing.
_HEADERS = {"Content-Security-Policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'"}
_NOTHING = "<!doctype html><p style='font-family: sans-serif'>This run has no report or loss curves so far.</p>"


def page_of(order: dict[str, Any] | None, release: int | None) -> bytes | str:
    from upath import UPath

    from dags.connections import s3_variables
    from pipeline import curves
    from pipeline.job import Job
    from pipeline.workspace.layout import Workspace
    from pipeline.workspace.storage import read_bytes, read_json_lines

    if not order:
        return _NOTHING
    job = Job.from_json(order["job"])
    if isinstance(job.workspace.root, UPath):  # this server answers for many runs, so no variable is set
        keys = s3_variables(order["form"]["s3_connection"])
        names = {"key": "ACCESS_KEY_ID", "secret": "SECRET_ACCESS_KEY", "token": "SESSION_TOKEN"}
        options: Any = {
            name: keys.get(f"AWS_{key}") for name, key in (names | {"endpoint_url": "ENDPOINT_URL"}).items()
        }
        job = replace(job, workspace=Workspace(UPath(str(job.workspace.root), use_listings_cache=False, **options)))
    if not job.until:
        lines = read_json_lines(job.workspace.run(job.run_name) / "metrics.jsonl")
        return curves.page(job.run_name, lines) if lines else _NOTHING
    report = job.workspace.release(release or 0) / "report.html"
    return read_bytes(report) if report.is_file() else _NOTHING


def _application() -> Any:
    from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
    from airflow.api_fastapi.core_api.security import requires_access_dag
    from airflow.models.xcom import XComModel
    from airflow.utils.session import create_session
    from fastapi import Depends, FastAPI
    from fastapi.responses import HTMLResponse

    app = FastAPI(openapi_url=None)  # Airflow guards none of a plugin's routes by itself

    @app.get(
        "/results/{dag_id}/{run_id:path}", dependencies=[Depends(requires_access_dag("GET", DagAccessEntity.XCOM))]
    )
    def results(dag_id: str, run_id: str) -> HTMLResponse:
        def returned(task: str) -> Any:
            with create_session() as session:
                query = XComModel.get_many(run_id=run_id, key="return_value", task_ids=task, dag_ids=dag_id)
                found = session.scalars(query).first()
                return found and XComModel.deserialize_value(found)

        if dag_id == "wenmai_distill":
            report = Path(returned("distill") or "")
            return HTMLResponse(report.read_bytes() if report.is_file() else _NOTHING, headers=_HEADERS)
        page = page_of(returned("check"), returned("summary")) if dag_id.startswith("wenmai_") else _NOTHING
        return HTMLResponse(page, headers=_HEADERS)

    return app


class _Lazy:
    """Every process of Airflow loads its plugins, and only the API server needs the application."""

    app = None

    async def __call__(self, *arguments: Any) -> None:
        self.app = self.app or _application()
        await self.app(*arguments)


class Plugin(AirflowPlugin):
    name = "wenmai"
    fastapi_apps: ClassVar = [{"app": _Lazy(), "url_prefix": "/wenmai", "name": "Wenmai"}]  # type: ignore[misc]
    external_views: ClassVar = [  # type: ignore[misc]
        {
            "name": "Results",
            "href": "/wenmai/results/{DAG_ID}/{RUN_ID}",
            "destination": "dag_run",
            "url_route": "wenmai",
        }
    ]
