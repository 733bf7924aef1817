"""`status`: a workspace's batches, stages, releases and runs."""

from collections.abc import Iterator
from operator import methodcaller
from typing import Any

from pipeline.cli.output import print_table
from pipeline.errors import WenmaiError
from pipeline.graph import CORPUS_STAGES
from pipeline.job import Job
from pipeline.progress import log
from pipeline.release import gate
from pipeline.workspace import models
from pipeline.workspace.batches import coverage
from pipeline.workspace.layout import Workspace
from pipeline.workspace.parts import DECIDING, ON_REQUEST, ask, parts_of
from pipeline.workspace.storage import MANIFEST, read_json, read_json_lines, read_manifest


def status(job: Job, verifying: bool) -> None:
    workspace = job.workspace
    workspace.require()
    tables = {
        ("batch", "files", "MB", "input"): _batches(workspace),
        ("crawl", "files", "of"): ((name, c["files"], c["of"]) for name, c in coverage(workspace.batches()).items()),
        ("stage", "state", "seconds"): _stages(job),
        ("release", "created", "records", "kept", "training tokens", "gate"): _releases(workspace),
        ("run", "recipe", "release", "step", "held-out loss", "exported"): _runs(workspace),
        ("remembered", "value"): _remembered(workspace),
    }
    for headers, rows in tables.items():
        if found := list(rows):
            print_table(headers, found)
    for number in workspace.releases()[-1:]:
        for warning in filter(None, [*workspace.manifest(number)["warnings"], gate.held(workspace, number)]):
            log.warning("%s", warning)
    if verifying:
        _verify(workspace)


def _verify(workspace: Workspace) -> None:
    from pipeline.workspace.verifying import verify  # with the report's templates, which are slow to import

    checked, faults = verify(workspace)
    if faults:
        print_table(
            ("file", "fault"), [(str(path).removeprefix(f"{workspace.root}/"), fault) for path, fault in faults]
        )
        raise WenmaiError(
            f"Damaged files: {len(faults):,}. To rebuild them, delete those that are marked as changed, "
            f"and run `wenmai corpus --out {workspace.root}`."
        )
    print(f"All {checked:,} files match their checksums.")


def _batches(workspace: Workspace) -> Iterator[tuple[Any, ...]]:
    for batch in workspace.batches():
        sizes = [source.size for source in batch.files]
        inputs = ", ".join(batch.inputs[:3]) + ", …" * (len(batch.inputs) > 3)
        yield batch.number, len(sizes), round(sum(sizes) / 1e6, 1), inputs


def _stages(job: Job) -> Iterator[tuple[Any, ...]]:
    parts, seconds = parts_of(job), job.workspace.state().seconds
    for stage in CORPUS_STAGES:
        if stage.makes == "model":
            model = models.pinned(job, stage.name)
            yield stage.name, f"models/{model.fingerprint}" if model else "not fitted", seconds.get(stage.name)
        elif stage.name in DECIDING and (stage.name not in ON_REQUEST or any(stage.name in p.outputs for p in parts)):
            done = sum(ask(parts, methodcaller("done", stage.name)))
            yield stage.name, f"{done:,} of {len(parts):,} parts done", seconds.get(stage.name)


def _releases(workspace: Workspace) -> Iterator[tuple[Any, ...]]:
    for number in workspace.releases():
        manifest, shards = workspace.manifest(number), read_manifest(workspace.shards(number) / MANIFEST)
        counts = manifest["counts"]
        verdict = "held" if gate.held(workspace, number) else "accepted" if manifest["gate"] else "passed"
        tokens = shards and shards["train"]["tokens"]
        yield number, manifest["created"], counts["records"], counts["kept"], tokens, verdict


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
    yield from (("purged" if takedown.purge else "removed", takedown.name) for takedown in state.takedowns)
    for section, values in state.settings.items():
        yield from ((f"{section}.{key}", str(value)) for key, value in values.items())
