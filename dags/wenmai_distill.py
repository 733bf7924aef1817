"""Makes a small model for a task and exports it to ONNX, as `wenmai distill` does. It can fine-tune the teacher first.

`wenmai_pretrain` starts it if it is given these fields. A retry resumes. The run's tab **Results** shows the table.
"""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any, get_args

from airflow.sdk import DAG, Param, get_current_context, task

from dags import connections, forms
from dags.options import dag_options
from dags.stage_tasks import mistakes_fail_at_once
from pipeline.distilling import Method, Request
from pipeline.extras import require
from pipeline.graph import CHECK_FINETUNING, DISTILL, FINETUNE
from pipeline.progress import log
from pipeline.settings.loading import resolve

FORM = forms.form(
    teacher=forms.required("Teacher", "A run's folder, a model's folder, or a hub's name."),
    finetune=forms.switch(
        "Fine-tune first", "Fine-tune the teacher on the task, into the folder `teacher` of the result."
    ),
    task=forms.required("Task", "A folder on the worker, with `train` and `dev` or `test` files."),
    out=forms.required("Result", "A folder on the worker."),
    method=Param("kd", enum=list(get_args(Method)), title="Method", description="How the student learns."),
    student=forms.text("Student", "A BERT or ERNIE to start from. By default, a part of the teacher."),
    corpus=forms.text("Corpus", "A workspace, whose text the student first learns from."),
    keep=Param(
        None, type=["null", "number"], title="Keep", description="Share of the teacher's parameters, such as 0.1."
    ),
    budget_ms=Param(
        None, type=["null", "number"], title="Budget", description="Milliseconds for a request, on the worker."
    ),
    candidates=forms.number("Candidates", "In one request. By default, 1."),
)
del FORM["spark_connection"]


def _asked() -> tuple[Request, Any, bool]:
    params = get_current_context()["params"]
    connections.use_s3(params["s3_connection"])
    request = Request.of(**{name: params[name] for name in Request.model_fields if params[name] not in (None, "")})
    return request, resolve(forms.overrides_from(params)), params["finetune"]


@task
def check() -> None:
    """Refuse a run that cannot succeed, before anything is written."""
    with mistakes_fail_at_once():
        require("distill")
        from pipeline.tasks.reading import read_task

        request, _, _ = _asked()
        request.check(own := read_task(request.task))
        resolve_name(CHECK_FINETUNING)(request.teacher, [own.kind])


@task
def finetune() -> str:
    """Fine-tune the teacher, if that is asked for."""
    from pipeline.tasks.reading import read_task

    with mistakes_fail_at_once():
        request, settings, is_wanted = _asked()
        if is_wanted:
            resolve_name(FINETUNE)(request.teacher, read_task(request.task), request.out / "teacher", settings)
    return str(Path(request.out, "teacher").absolute()) if is_wanted else request.teacher


@task
def distill(teacher: str) -> str:
    """Train the student, export it, and measure each precision."""
    with mistakes_fail_at_once():
        request, settings, _ = _asked()
        scores = resolve_name(DISTILL)(request.model_copy(update={"teacher": teacher}), settings)
    log.info("The student has %.1f%% of the teacher's size, and scores %.4f.", 100 * scores["kept"], scores["score"])
    return str(Path(request.out, "report.html").absolute())


with DAG(
    "wenmai_distill",
    schedule=None,
    description="From a model to a small one that can go live",
    doc_md=__doc__,
    params=FORM,
    **dag_options("training"),
) as dag:
    tuned: Any = finetune()
    check() >> tuned
    distill(tuned)
