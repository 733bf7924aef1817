"""`status`: a workspace's batches, stages, releases and runs."""

from collections.abc import Iterator
from typing import Any

from pipeline.cli.output import print_table
from pipeline.graph import CORPUS_STAGES
from pipeline.job import Job
from pipeline.workspace import models
from pipeline.workspace.layout import Workspace
from pipeline.workspace.parts import DECIDING, parts_of
from pipeline.workspace.storage import MANIFEST, read_json, read_json_lines


def status(job: Job) -> None:
    workspace = job.workspace
    workspace.require()
    tables = {
        ("batch", "files", "MB", "input"): _batches(workspace),
        ("stage", "state", "seconds"): _stages(job),
        ("release", "created", "records", "kept", "training tokens"): _releases(workspace),
        ("run", "recipe", "release", "step", "held-out loss", "exported"): _runs(workspace),
        ("remembered", "value"): _remembered(workspace),
    }
    for headers, rows in tables.items():
        if found := list(rows):
            print_table(headers, found)


def _batches(workspace: Workspace) -> Iterator[tuple[Any, ...]]:
    for batch in workspace.batches():
        sizes = [source.size for part in batch.parts for source in part]
        inputs = ", ".join(batch.inputs[:3]) + ", …" * (len(batch.inputs) > 3)
        yield batch.number, len(sizes), round(sum(sizes) / 1e6, 1), inputs


def _stages(job: Job) -> Iterator[tuple[Any, ...]]:
    parts, seconds = parts_of(job), job.workspace.state().seconds
    for stage in CORPUS_STAGES:
        if stage.makes == "model":
            model = models.pinned(job, stage.name)
            yield stage.name, f"models/{model.fingerprint}" if model else "not fitted", seconds.get(stage.name)
        elif stage.name in DECIDING:
            done = sum(part.done(stage.name) for part in parts)
            yield stage.name, f"{done:,} of {len(parts):,} parts done", seconds.get(stage.name)


def _releases(workspace: Workspace) -> Iterator[tuple[Any, ...]]:
    for number in workspace.releases():
        manifest, shards = (read_json(f / MANIFEST) for f in (workspace.release(number), workspace.shards(number)))
        counts = manifest["counts"]
        yield number, manifest["created"], counts["records"], counts["kept"], shards and shards["train"]["tokens"]


def _runs(workspace: Workspace) -> Iterator[tuple[Any, ...]]:
    for name in workspace.runs():
        folder = workspace.run(name)
        plan, lines = read_json(folder / "run.json"), read_json_lines(folder / "metrics.jsonl")
        step = f"{lines[-1]['step'] if lines else 0:,} of {plan['recipe']['schedule']['steps']:,}"
        loss = next((round(line["eval_loss"], 3) for line in reversed(lines) if "eval_loss" in line), None)
        yield name, plan["recipe_name"], plan["release"], step, loss, "yes" if (folder / "hf").exists() else "no"


def _remembered(workspace: Workspace) -> Iterator[tuple[Any, ...]]:
    state = workspace.state()
    yield from (("reference", path) for path in state.reference)
    for section, values in state.settings.items():
        yield from ((f"{section}.{key}", str(value)) for key, value in values.items())
