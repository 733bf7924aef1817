"""The commands that make, read and tend a corpus."""

import os
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from pipeline.cli.options import (
    INPUT_HELP,
    Config,
    DryRun,
    Everything,
    Existing,
    Inputs,
    Name,
    Out,
    Recipe,
    Reference,
    Refit,
    Set,
    Until,
    Yes,
    job_of,
)
from pipeline.errors import UsageError
from pipeline.extras import require

if TYPE_CHECKING:
    from pipeline.job import Job

app = Typer()


def _start(job: Job, dry_run: bool) -> None:
    require("corpus")
    from pipeline.cli import planning, running

    (planning.dry_run if dry_run else running.execute)(job)


@app.command()
def demo(out: Out = "out/demo", config: Config = None, assignments: Set = None) -> None:
    """Make up a small crawl, and take it to an exported model."""
    require("train")
    from pipeline.cli.running import execute
    from pipeline.demo.sample import demo_job

    execute(demo_job(job_of(out, config, assignments, until="tokenize", recipe="t5-demo")))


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
    _start(job_of(out, config, assignments, **corpus, until="tokenize", recipe=recipe, name=name), dry_run)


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
    _start(job_of(out, config, assignments, **corpus, until=until.value), dry_run)


@app.command()
def refresh(workspace: Existing, dry_run: DryRun = False, config: Config = None, assignments: Set = None) -> None:
    """Add the crawls that are new, with the stored settings and scope."""
    require("corpus")
    from pipeline.crawl.planning import refreshing

    if job := refreshing(job_of(workspace, config, assignments)):
        _start(job, dry_run)
    else:
        print("There is no new crawl.")


@app.command()
def preview(
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help=INPUT_HELP)],
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Extract and filter in one process, and print a record a line. Nothing is stored."""
    require("corpus")
    from pipeline.cli.reading import preview

    preview(job_of(os.devnull, config, assignments, inputs=inputs))


@app.command()
def docs(
    workspace: Existing,
    everything: Annotated[bool, Option("--all", help="Print the dropped records too.")] = False,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Print the kept records, as far as the stages have run."""
    from pipeline.cli.reading import docs

    docs(job_of(workspace, config, assignments), everything)


@app.command()
def explain(
    workspace: Existing,
    wanted: Annotated[str, Argument(metavar="URL_OR_ID", help="The document.")],
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Show one document's scores, thresholds and verdict."""
    from pipeline.cli.explain import explain

    explain(job_of(workspace, config, assignments), wanted)


@app.command()
def status(
    workspace: Existing,
    verify: Annotated[bool, Option("--verify", help="Check every stored file against its checksum.")] = False,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Show a workspace's batches, stages, releases and runs."""
    from pipeline.cli.status import status

    status(job_of(workspace, config, assignments), verify)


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
    """Show how two releases differ."""
    from pipeline.cli.releases import compare

    compare(job_of(workspace, config, assignments), first, second, documents)


@app.command()
def accept(
    workspace: Existing,
    release: Annotated[int | None, Argument(metavar="[N]", min=1, help="By default, the newest.")] = None,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Let a release that the gate has held be trained on."""
    from pipeline.release import gate

    print(gate.accept(job_of(workspace, config, assignments).workspace, release))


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
    """Take down a page or a site, and its copies. Later releases keep them out too."""
    require("corpus")
    from pipeline.cli.removing import remove
    from pipeline.takedown.targets import takedowns_of

    if purge and undo:
        raise UsageError("Give --purge or --undo, not both.")
    remove(job_of(workspace, config, assignments), takedowns_of(url or [], domain or [], purge), yes=yes, undo=undo)


@app.command()
def prune(
    workspace: Existing,
    keep: Annotated[int, Option(metavar="N", min=1, help="How many of the newest releases to keep.")] = 3,
    yes: Yes = False,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Delete old releases, and the files of earlier settings. A release that a run pins stays."""
    from pipeline.cli.releases import prune

    prune(job_of(workspace, config, assignments), keep, yes)


@app.command()
def doctor(
    workspace: Annotated[str, Argument(metavar="[W]", help="Where a workspace is, or is to be.")] = ".",
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Check Java, Spark, storage, disk and GPUs. Each failure comes with its remedy."""
    from pipeline.cli.doctor import doctor

    doctor(job_of(workspace, config, assignments))
