"""The commands and their options. Each imports its work only when called, so that `--help` answers at once."""

import atexit
import gc
import os
import signal
import sys
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from pipeline.errors import UsageError, WenmaiError
from pipeline.extras import Extra, require

if TYPE_CHECKING:
    from pipeline.job import Job
    from pipeline.settings.sections import Settings

app = typer.Typer(
    help="From web crawls to a clean Chinese corpus, and from that corpus to trained models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_INTERRUPTED = 130  # the status that typer ends with
Until = StrEnum("Until", ["fetch", "extract", "filter", "dedup", "perplexity", "quality", "release", "tokenize"])

_INPUT = "Files, folders, globs, fsspec URLs, or crawls: CC-MAIN-2026-51, or latest."
Inputs = Annotated[list[str] | None, Argument(metavar="INPUT...", help=_INPUT)]
Existing = Annotated[str, Argument(metavar="W", help="The workspace.")]
Out = Annotated[str, Option(metavar="W", help="The workspace: a folder or s3://BUCKET/PREFIX. It is made if need be.")]
Reference = Annotated[
    list[str] | None, Option(metavar="PATH", help="Trusted prose to fit the models on. The workspace remembers it.")
]
Refit = Annotated[bool, Option("--refit", help="Fit the models and the tokenizer again, on what there is now.")]
Everything = Annotated[bool, Option("--all", help="Read every file of a crawl, which is about 90 TB.")]
DryRun = Annotated[bool, Option("--dry-run", help="Only print how many files and bytes would be read.")]
Recipe = Annotated[str, Option(metavar="NAME_OR_FILE", help="What to train.")]
Name = Annotated[str, Option(metavar="RUN", help="The run's name. By default, the recipe's.", show_default=False)]
_MODEL, _TASK = "A run's folder, a model's folder, or a hub's name.", "A folder with `train` and `dev` or `test` files."
Model = Annotated[str, Argument(metavar="MODEL", help=_MODEL)]
_FROM = "Start from a finished run's weights. An encoder can also start from a model's folder or a hub's name."
Yes = Annotated[bool, Option("--yes", "-y", help="Delete without asking.")]
Config = Annotated[Path | None, Option(metavar="FILE.toml", help="Settings from a file.")]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="SECTION.KEY=VALUE", help="One setting, or preset=wenjin. It wins over the file."),
]


def _job(out: str, config: Path | None, assignments: list[str] | None, **fields: Any) -> "Job":
    from pipeline.job import Job
    from pipeline.progress import log_to_console
    from pipeline.settings.loading import parse
    from pipeline.startup import keep_arrow_from_pandas
    from pipeline.workspace.layout import Workspace

    log_to_console()
    keep_arrow_from_pandas()
    if not out.strip() or fields.get("recipe") == "":
        raise UsageError(f"The {'name of the recipe' if out.strip() else 'path of the workspace'} is empty.")
    fields = {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}
    return Job(
        Workspace.at(out), parse(config, assignments or []), **{k: v for k, v in fields.items() if v is not None}
    )


def _settings(extra: Extra, config: Path | None, assignments: list[str] | None) -> "Settings":
    """For a command that has no workspace."""
    require(extra)
    return _job(os.devnull, config, assignments).settings


def _start(job: "Job", dry_run: bool) -> None:
    require("corpus")
    from pipeline.cli import planning, running

    (planning.dry_run if dry_run else running.execute)(job)


@app.command()
def run(
    out: Out,
    inputs: Inputs = None,
    reference: Reference = None,
    recipe: Recipe = "t5-demo",
    name: Name = "",
    refit: Refit = False,
    everything: Everything = False,
    dry_run: DryRun = False,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Run the whole graph, from input to an exported model."""
    corpus = {"inputs": inputs, "reference": reference, "refit": refit, "everything": everything}
    _start(_job(out, config, assignments, **corpus, until="tokenize", recipe=recipe, name=name), dry_run)


@app.command()
def corpus(
    out: Out,
    inputs: Inputs = None,
    reference: Reference = None,
    until: Annotated[Until, Option(help="The last stage to run.")] = Until["tokenize"],
    refit: Refit = False,
    everything: Everything = False,
    dry_run: DryRun = False,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Add input to a workspace, and make a release."""
    corpus = {"inputs": inputs, "reference": reference, "refit": refit, "everything": everything}
    _start(_job(out, config, assignments, **corpus, until=until.value), dry_run)


@app.command()
def refresh(workspace: Existing, dry_run: DryRun = False, config: Config = None, assignments: Set = None) -> None:
    """Add the crawls that are new since the workspace's last, with its settings and scope."""
    require("corpus")
    from pipeline.crawl.planning import refreshing

    if job := refreshing(_job(workspace, config, assignments)):
        _start(job, dry_run)
    else:
        print("There is no new crawl.")


@app.command()
def accept(
    workspace: Existing,
    release: Annotated[int | None, Argument(metavar="[N]", min=1, help="By default, the newest.")] = None,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Let a release that the gate has held be trained on."""
    from pipeline.release import gate

    print(gate.accept(_job(workspace, config, assignments).workspace, release))


@app.command()
def doctor(
    workspace: Annotated[str, Argument(metavar="[W]", help="Where a workspace is, or is to be.")] = ".",
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Check Java, Spark, storage, disk and GPUs, and say how to mend each."""
    from pipeline.cli.doctor import doctor

    doctor(_job(workspace, config, assignments))


@app.command()
def pretrain(
    workspace: Existing,
    recipe: Recipe,
    name: Name = "",
    release: Annotated[int | None, Option(metavar="N", min=1, help="By default, the newest.")] = None,
    start_from: Annotated[str, Option("--from", metavar="RUN", help=_FROM)] = "",
    dry_run: Annotated[bool, Option("--dry-run", help="Only print its parameters, FLOPs and memory.")] = False,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Start a training run, or resume it."""
    require("train")
    from pipeline.cli import planning, running

    job = _job(workspace, config, assignments, recipe=recipe, name=name, release=release, start_from=start_from)
    (planning.size_run if dry_run else running.execute)(job)


@app.command()
def tagger(config: Config = None, assignments: Set = None) -> None:
    """Install spaCy's zh_core_web_sm, which the recipes of LERT and ERNIE need."""
    _settings("annotate", config, assignments)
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

    _settings("train", config, assignments)
    resolve_name(JOIN)(folder.resolve())


@app.command()
def finetune(
    model: Model,
    task: Annotated[Path, Option(metavar="DIR", help=_TASK)],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write scores.json and hf/.")],
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Fine-tune a model on a task, and score it."""
    settings = _settings("train", config, assignments)
    from pipeline.cli import tuning

    tuning.finetune(model, task, out, settings)


@app.command()
def predict(
    model: Model,
    file: Annotated[Path, Argument(metavar="FILE", help="Rows as a task has them. They need no labels.")],
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Print each row of a file with what a fine-tuned model says of it."""
    settings = _settings("train", config, assignments)
    from pipeline.cli import tuning

    tuning.predict(model, file, settings)


@app.command()
def evaluate(
    models: Annotated[list[str], Argument(metavar="MODEL...", help=_MODEL)],
    task: Annotated[list[Path], Option(metavar="DIR", help=f"{_TASK} Give it once for each.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where each model is kept.")] = Path("out/evaluation"),
    seeds: Annotated[int, Option(metavar="N", min=1, help="Times to fine-tune each.")] = 3,
    untrained: Annotated[bool, Option("--untrained", help="Add the first model with random weights.")] = False,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Fine-tune several models on several tasks, and print one table."""
    settings = _settings("train", config, assignments)
    from pipeline.cli import tuning

    tuning.evaluate(models, task, seeds, untrained, out, settings)


@app.command()
def distill(
    teacher: Annotated[str, Argument(metavar="TEACHER", help="A result of `finetune`, or any model for the task.")],
    method: Annotated[str, Option(metavar="NAME", help="kd, prune, autodisc, multi-teacher or virt.")],
    task: Annotated[Path, Option(metavar="DIR", help=_TASK)],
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
    settings = _settings("distill", config, assignments)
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

    threads = _settings("distill", config, assignments).distill.threads
    print_records(resolve_name(RANK)(model, queries, documents, cache, top, label, threads))


@app.command()
def demo(out: Out = "out/demo", config: Config = None, assignments: Set = None) -> None:
    """Make up a small crawl, and take it to an exported model."""
    require("train")
    from pipeline.cli.running import execute
    from pipeline.demo.sample import demo_job

    execute(demo_job(_job(out, config, assignments, until="tokenize", recipe="t5-demo")))


@app.command()
def preview(
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help=_INPUT)],
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Extract and filter in one process, and print a record a line. Nothing is stored."""
    require("corpus")
    from pipeline.cli.reading import preview

    preview(_job(os.devnull, config, assignments, inputs=inputs))


@app.command()
def docs(
    workspace: Existing,
    everything: Annotated[bool, Option("--all", help="Print the dropped records too.")] = False,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Print the kept records, as far as the stages have run."""
    from pipeline.cli.reading import docs

    docs(_job(workspace, config, assignments), everything)


@app.command()
def explain(
    workspace: Existing,
    wanted: Annotated[str, Argument(metavar="URL_OR_ID", help="The document.")],
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Show one document's way through the stages: scores, thresholds and verdict."""
    from pipeline.cli.explain import explain

    explain(_job(workspace, config, assignments), wanted)


@app.command()
def status(
    workspace: Existing,
    verify: Annotated[bool, Option("--verify", help="Check every stored file against its checksum.")] = False,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Show a workspace's batches, stages, releases and runs."""
    from pipeline.cli.status import status

    status(_job(workspace, config, assignments), verify)


@app.command()
def remove(
    workspace: Existing,
    url: Annotated[list[str] | None, Option(metavar="URL", help="A page to take down.")] = None,
    domain: Annotated[
        list[str] | None, Option(metavar="HOST", help="A site to take down, with its subdomains.")
    ] = None,
    purge: Annotated[bool, Option("--purge", help="Also erase the text from batches, releases and reports.")] = False,
    undo: Annotated[bool, Option("--undo", help="Lift the takedown. What was purged stays erased.")] = False,
    yes: Yes = False,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Make a release without a page or a site, and keep it and its copies out of later ones."""
    require("corpus")
    from pipeline.cli.removing import remove
    from pipeline.takedown.targets import takedowns_of

    if purge and undo:
        raise UsageError("Give --purge or --undo, not both.")
    remove(_job(workspace, config, assignments), takedowns_of(url or [], domain or [], purge), yes=yes, undo=undo)


@app.command()
def compare(
    workspace: Existing,
    first: Annotated[
        int | None, Argument(metavar="[FROM]", min=1, help="By default, the one before the newest.")
    ] = None,
    second: Annotated[int | None, Argument(metavar="[TO]", min=1, help="By default, the newest.")] = None,
    documents: Annotated[bool, Option("--docs", help="Print the documents that differ, a line each.")] = False,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Show how two releases differ, in counts, documents, settings and models."""
    from pipeline.cli.releases import compare

    compare(_job(workspace, config, assignments), first, second, documents)


@app.command()
def prune(
    workspace: Existing,
    keep: Annotated[int, Option(metavar="N", min=1, help="How many of the newest releases to keep.")] = 3,
    yes: Yes = False,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Delete old releases that no run pins, and the files of earlier settings."""
    from pipeline.cli.releases import prune

    prune(_job(workspace, config, assignments), keep, yes)


def main() -> None:
    # Collecting among the objects that imports create, above all at exit, took a fifth of a short command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]  # whatever the locale
    with suppress(ValueError):  # outside the main thread
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except SystemExit as stop:
        if stop.code != _INTERRUPTED:
            raise
        print("error: Interrupted.", file=sys.stderr)
        sys.exit(1)
    except Exception as error:
        # botocore has its own classes for a store that cannot be reached, and is slow to import.
        if not isinstance(error, WenmaiError | OSError) and type(error).__module__ != "botocore.exceptions":
            raise
        about_file = isinstance(error, OSError) and error.filename and f"{error.filename}: {error.strerror}."
        print(f"error: {about_file or error}", file=sys.stderr)
        sys.exit(getattr(error, "exit_status", 1))
