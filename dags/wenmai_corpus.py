"""Adds a crawl or files to a workspace and makes a release, as `wenmai corpus` does.

- The run's tab **Results** shows the report.
- A failed task can be cleared: it goes on from its finished parts.
- If `gate` fails, read the report. To use the release all the same, tick *Accept* in `wenmai_pretrain`, or run
  `wenmai accept`.
- With a recipe, the release starts `wenmai_pretrain`.
"""

from airflow.sdk import DAG

from dags import forms
from dags.options import dag_options
from dags.releasing import release_tasks
from dags.stage_tasks import checked
from pipeline.job import CRAWL_NAME, LATEST, Job

_UNCHANGED = "as the workspace has it"
FORM = forms.form(
    out=forms.required("Workspace", forms.WORKSPACE),
    crawl=forms.text("Crawl", "Such as CC-MAIN-2026-51, or latest.", pattern=f"^({CRAWL_NAME.pattern}|{LATEST})?$"),
    files=forms.number("Files", "How many of the crawl's files to read. The workspace remembers it."),
    all=forms.switch("Whole crawl", "Read every file, which is about 90 TB."),
    source=forms.required(
        "Source",
        "Whole WARC files, WET files, or only the Chinese records. A new workspace has warc.",
        default=_UNCHANGED,
        enum=[_UNCHANGED, "warc", "wet", "index"],
    ),
    inputs=forms.lines("Other input", "Files, folders, globs or fsspec URLs, one a line."),
    reference=forms.lines("Reference text", "Trusted prose, one path a line. The workspace remembers it."),
    recipe=forms.text("Recipe", forms.RECIPE),
    refit=forms.switch("Refit", "Fit the models and the tokenizer again."),
)


def corpus_job(params: forms.Params) -> Job:
    job = forms.job_from(
        params,
        *(f"crawl.{name}={params[name]}" for name in ("files", "source") if params[name] not in (None, _UNCHANGED)),
        inputs=tuple(filter(None, [params["crawl"], *(params["inputs"] or [])])),
        reference=tuple(filter(None, params["reference"] or [])),
        everything=params["all"],
        refit=params["refit"],
        until="tokenize",
        recipe=params["recipe"] or "",
    )
    return job.on_release(max(job.workspace.releases(), default=0) + 1)


with DAG(
    "wenmai_corpus",
    schedule=None,
    description="From a crawl to a release",
    doc_md=__doc__,
    params=FORM,
    **dag_options("corpus"),
) as dag:
    release_tasks(checked(corpus_job))
