"""The recipes, and the commands for tasks."""

import json
from itertools import islice
from pathlib import Path
from typing import get_args

import fsspec

from benchmarks.interfaces.table import Column
from pipeline.distilling import Method

_RECIPES = sorted(path.stem for path in (Path(__file__).parents[2] / "training/recipes").glob("*.toml"))


def time_recipes(column: Column) -> None:
    """Small is 8 steps, and large 40 on the large release. A recipe too large for a CPU is only planned."""
    tasks, pretrain = column.data / "tasks", ("pretrain", column.path("workspace"), "--recipe")
    files = {
        "ernie1": f"--set=train.dialogues={tasks}/kdconv/dev.jsonl.gz",
        "ernie3": f"--set=train.triples={tasks}/duie",
    }
    column.time("`tagger`, once it is there", "tagger")
    for name in _RECIPES:
        flags = ["--set=annotate.characters=50000", *(flag for own, flag in files.items() if name.startswith(own))]
        if name.endswith(("-demo", "-scorer")):
            column.time(f"`{name}`", *pretrain, name, f"--set=train.steps={column.choose(8, 40)}", *flags)
        else:
            column.time(f"`{name} --dry-run`", *pretrain, name, "--dry-run", *flags)
    column.time("A finished run again", *pretrain, "bert-demo")


def task_for(column: Column, name: str = "ocnli") -> Path:
    """Small has 200 examples to train on and 100 to score, and large ten times as many."""
    (folder := column.path(name)).mkdir(exist_ok=True)
    for split, count in (("train", 200), ("dev", 100)):
        with fsspec.open(next((column.data / "tasks" / name).glob(f"{split}*")), compression="infer") as file:
            (folder / f"{split}.jsonl").write_bytes(b"".join(islice(file, count * column.choose(1, 10))))
    return folder


def time_tasks(column: Column) -> None:
    """With `bert-demo`, for one epoch. A model that small leaves all that is not arithmetic in view."""
    time, path, model = column.time, column.path, column.path("workspace/runs/bert-demo")
    folder, tuned = task_for(column), path("tuned")
    task = ("--task", folder, "--set=finetune.epochs=1")
    time("`finetune`", "finetune", model, *task, "--out", tuned)
    time("`predict`", "predict", tuned, folder / "dev.jsonl")
    time("`evaluate`, two seeds", "evaluate", model, *task, "--seeds=2", "--out", path("evaluation"))
    for method in get_args(Method):
        student = ("--method", method, "--keep=0.3", "--out", path(method))
        time(f"`distill --method {method}`", "distill", tuned, *task, *student)
    time("`distill --budget-ms 5`", "distill", tuned, "--method=kd", *task, "--budget-ms=5", "--out", path("budget"))

    rows = [json.loads(line) for line in (folder / "train.jsonl").read_text().splitlines()]
    for name, field, count in (("queries", "text_a", len(rows) // 20), ("documents", "text_b", len(rows))):
        path(f"{name}.txt").write_text("".join(row[field] + "\n" for row in rows[:count]))
    documents = ("--documents", path("documents.txt"), "--cache", path("cache"))
    time("`rank`", "rank", path("virt"), path("queries.txt"), *documents, "--label", rows[0]["label"])
