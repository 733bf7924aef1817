"""The commands for tasks: `finetune`, `predict`, `evaluate` and `distill`."""

import re
import statistics
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from pipeline.cli.output import print_records, print_table
from pipeline.distilling import Request, table_of
from pipeline.errors import UsageError
from pipeline.graph import CHECK_FINETUNING, DISTILL, FINETUNE, PREDICT
from pipeline.hub import folder_of
from pipeline.progress import log
from pipeline.settings.sections import Settings
from pipeline.tasks.reading import read_task
from pipeline.workspace.storage import write_json


def finetune(model: str, folder: Path, out: Path, settings: Settings) -> None:
    folder_of(model)  # which refuses a wrong path before the seconds that importing torch takes
    task = read_task(folder)
    scores = resolve_name(FINETUNE)(model, task, out, settings)
    print_table(
        ["task", "split", "metric", "score"],
        [[task.name, task.split, metric, round(value, 4)] for metric, value in scores["metrics"].items()],
    )
    print(f"Model: {out / 'hf'}")


def predict(model: str, file: Path, settings: Settings) -> None:
    if not file.is_file():
        raise UsageError(f"There is no file {file}.")
    folder_of(model)
    print_records(resolve_name(PREDICT)(model, file, settings))


def evaluate(
    models: Sequence[str], folders: Sequence[Path], seeds: int, untrained: bool, out: Path, settings: Settings
) -> None:
    """Each result has a folder of its own, so a second call trains only what is new."""
    list(map(folder_of, models))
    tasks = [read_task(folder) for folder in folders]
    rows = [(_short(model), model, settings.finetune.untrained) for model in models]
    rows += [(f"{_short(models[0])}-untrained", models[0], True)] * untrained
    for what, names in (("models", [row[0] for row in rows]), ("tasks", [task.name for task in tasks])):
        if twice := [name for name in names if names.count(name) > 1]:
            raise UsageError(f"Two of the {what} are called {twice[0]}. Rename the folder of one.")
    for model in models:
        resolve_name(CHECK_FINETUNING)(model, [task.kind for task in tasks])

    results: dict[str, dict[str, list[dict[str, Any]]]] = {row[0]: {task.name: [] for task in tasks} for row in rows}
    for seed in range(settings.finetune.seed, settings.finetune.seed + seeds):
        for name, model, is_untrained in rows:
            own = settings.finetune.model_copy(update={"seed": seed, "untrained": is_untrained})
            for task in tasks:
                folder = out / name / task.name / f"seed-{seed}"
                scores = resolve_name(FINETUNE)(model, task, folder, settings.model_copy(update={"finetune": own}))
                log.info("%s on %s, seed %d: %.4f", name, task.name, seed, scores["score"])
                results[name][task.name].append(scores)
    write_json(out / "evaluation.json", results)
    headers = [f"{task} ({runs[0]['metric']})" for task, runs in results[rows[0][0]].items()]
    table = [
        [name, by_task[tasks[0].name][0]["parameters"], *(_spread(runs) for runs in by_task.values())]
        for name, by_task in results.items()
    ]
    print_table(["model", "parameters", *headers], table)
    print(f"Points out of 100: {f'mean ± standard deviation over {seeds} seeds' if seeds > 1 else 'one seed'}.")


def distill(request: Request, settings: Settings) -> None:
    folder_of(request.teacher)
    scores = resolve_name(DISTILL)(request, settings)
    print_table(*table_of(scores))
    for what in ("hf", "onnx", "report.html"):
        print(f"{what:12} {request.out / what}")


def _short(model: str) -> str:
    """The last part of its name that says something."""
    parts = [part for part in re.split(r"[/\\]", model) if part not in ("", ".", "..", "hf")]
    return parts[-1] if parts else "model"


def _spread(runs: list[dict[str, Any]]) -> str:
    points = [100 * run["score"] for run in runs]
    return f"{statistics.mean(points):.1f}" + (f" ± {statistics.stdev(points):.1f}" if points[1:] else "")
