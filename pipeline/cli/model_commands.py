"""The commands that train models and use them."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from pipeline.cli.options import (
    FROM_HELP,
    MODEL_HELP,
    TASK_HELP,
    Config,
    Existing,
    Model,
    Name,
    Recipe,
    Set,
    job_of,
    settings_for,
)
from pipeline.extras import require

app = Typer()


@app.command()
def pretrain(
    workspace: Existing,
    recipe: Recipe,
    name: Name = "",
    release: Annotated[int | None, Option(metavar="N", min=1, help="By default, the newest.")] = None,
    start_from: Annotated[str, Option("--from", metavar="RUN", help=FROM_HELP)] = "",
    dry_run: Annotated[bool, Option("--dry-run", help="Only print its parameters, FLOPs and memory.")] = False,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Start a training run, or resume it."""
    require("train")
    from pipeline.cli import planning, running

    job = job_of(workspace, config, assignments, recipe=recipe, name=name, release=release, start_from=start_from)
    (planning.size_run if dry_run else running.execute)(job)


@app.command()
def tagger(config: Config = None, assignments: Set = None) -> None:
    """Install spaCy's zh_core_web_sm, for LERT and ERNIE."""
    settings_for("annotate", config, assignments)
    from pipeline.annotate.install import install

    print(install())


@app.command()
def join(
    folder: Annotated[Path, Argument(metavar="RUN_FOLDER", help="As `wenmai pretrain` printed it.")],
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Lend this machine to a run that has train.nodes above 1. The first node's settings apply."""
    from pkgutil import resolve_name

    from pipeline.graph import JOIN

    settings_for("train", config, assignments)
    resolve_name(JOIN)(folder.resolve())


@app.command()
def finetune(
    model: Model,
    task: Annotated[Path, Option(metavar="DIR", help=TASK_HELP)],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write scores.json and hf/.")],
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Fine-tune a model on a task, and score it."""
    settings = settings_for("train", config, assignments)
    from pipeline.cli import tuning

    tuning.finetune(model, task, out, settings)


@app.command()
def predict(
    model: Model,
    file: Annotated[Path, Argument(metavar="FILE", help="Rows as a task has them. They need no labels.")],
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Print each row of a file with a model's prediction."""
    settings = settings_for("train", config, assignments)
    from pipeline.cli import tuning

    tuning.predict(model, file, settings)


@app.command()
def evaluate(
    models: Annotated[list[str], Argument(metavar="MODEL...", help=MODEL_HELP)],
    task: Annotated[list[Path], Option(metavar="DIR", help=f"{TASK_HELP} Give it once for each.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where each model is kept.")] = Path("out/evaluation"),
    seeds: Annotated[int, Option(metavar="N", min=1, help="Times to fine-tune each.")] = 3,
    untrained: Annotated[bool, Option("--untrained", help="Add the first model with random weights.")] = False,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Fine-tune several models on several tasks, and print one table."""
    settings = settings_for("train", config, assignments)
    from pipeline.cli import tuning

    tuning.evaluate(models, task, seeds, untrained, out, settings)


@app.command()
def distill(
    teacher: Annotated[str, Argument(metavar="TEACHER", help="A result of `finetune`, or any model for the task.")],
    method: Annotated[str, Option(metavar="NAME", help="kd, prune, autodisc, multi-teacher or virt.")],
    task: Annotated[Path, Option(metavar="DIR", help=TASK_HELP)],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write scores.json, hf/, onnx/ and report.html.")],
    student: Annotated[str | None, Option(metavar="MODEL", help="A BERT or ERNIE to start from.")] = None,
    corpus: Annotated[str | None, Option(metavar="W", help="A workspace, whose text is learnt from first.")] = None,
    keep: Annotated[float | None, Option(metavar="SHARE", help="Of the teacher's size. By default 0.1.")] = None,
    budget_ms: Annotated[float | None, Option(metavar="MS", help="The p95 latency to stay within.")] = None,
    candidates: Annotated[int, Option(metavar="N", help="Examples in one request.")] = 1,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Make a small model from a large one, and export it to ONNX."""
    settings = settings_for("distill", config, assignments)
    from pipeline.cli import tuning
    from pipeline.distilling import Request

    size = {"keep": keep, "budget_ms": budget_ms, "candidates": candidates}
    request = Request.of(teacher=teacher, method=method, task=task, out=out, student=student, corpus=corpus, **size)
    tuning.distill(request, settings)


@app.command()
def rank(
    model: Annotated[Path, Argument(metavar="DIR", help="A result of `distill --method virt`.")],
    queries: Annotated[Path, Argument(metavar="QUERIES", help="A file with a text in each row or line.")],
    cache: Annotated[Path, Option(metavar="DIR", help="Where the encoded documents are kept.")],
    documents: Annotated[Path | None, Option(metavar="FILE", help="By default, those in the cache.")] = None,
    top: Annotated[int, Option(metavar="N", min=1, help="Documents for each query.")] = 10,
    label: Annotated[str, Option(metavar="NAME", help="Rank by its probability. Numbers rank as grades.")] = "",
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Print the best documents for each query. The documents are encoded only once."""
    from pkgutil import resolve_name

    from pipeline.cli.output import print_records
    from pipeline.graph import RANK

    threads = settings_for("distill", config, assignments).distill.threads
    print_records(resolve_name(RANK)(model, queries, documents, cache, top, label, threads))
