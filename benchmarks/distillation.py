"""Fine-tunes bert-base-chinese on three tasks, distils each teacher in several ways, and prints one table.

    python -m benchmarks.distillation ../shared/data/tasks FOLDER [TASK...]

Teachers, what they say and students are kept in FOLDER, and finished work is not repeated.
"""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from benchmarks.timing import WENMAI
from pipeline.cli.output import print_table
from pipeline.tasks.files import file_of
from pipeline.tasks.rows import read_rows
from pipeline.workspace.storage import read_json

_TEACHERS = {
    "ocnli": "",
    "waimai_10k": "--set finetune.epochs=1",
    "qbqtc": "--set finetune.epochs=1 --set finetune.examples=10000",
}
_TWICE = "--set finetune.epochs=2"
_INTERACTION, _NO_MAPS = "--set distill.interaction=true", "--set distill.virtual_weight=0"
_SEARCH = f"virt {_TWICE} {_INTERACTION} --set finetune.examples=10000 --candidates 100"
_STUDENTS = {
    "ocnli": {
        "kd": f"kd {_TWICE}",
        "prune": f"prune {_TWICE}",
        "dual": f"virt {_TWICE} {_NO_MAPS}",
        "maps": f"virt {_TWICE}",
        "interaction": f"virt {_TWICE} {_NO_MAPS} {_INTERACTION}",
        "virt": f"virt {_TWICE} {_INTERACTION}",
    },
    "waimai_10k": {
        "kd": f"kd {_TWICE}",
        "prune": f"prune {_TWICE}",
        "autodisc": "autodisc --set train.steps=80",
        "multi-teacher": "multi-teacher --set finetune.epochs=1 --set finetune.examples=2000",
    },
    "qbqtc": {"virt": f"{_SEARCH} --keep 0.05", "budget": f"{_SEARCH} {_NO_MAPS} --budget-ms 4"},
}
_HEADERS = "task", "student", "% size", "teacher", "fp32", "int8", "int4", "TF-IDF", "% kept", "p95 ms", "speed-up"


def _qbqtc(given: Path, folder: Path) -> Path:
    """It has no `train`. Its `dev` serves, less the pairs that are also in `test`."""
    dev, test = (read_rows(file_of(given, split) or given) for split in ("dev", "test"))
    scored = {frozenset((row["text_a"], row["text_b"])) for row in test}
    train = [row for row in dev if frozenset((row["text_a"], row["text_b"])) not in scored]
    folder.mkdir(parents=True, exist_ok=True)
    for split, rows in (("train", train), ("test", test)):
        (folder / f"{split}.jsonl").write_bytes(b"\n".join(map(orjson.dumps, rows)))
    return folder


def _result(out: Path, *words: str | Path) -> Any:
    subprocess.run([WENMAI, *words, "--out", out], check=True, stdout=subprocess.DEVNULL)
    return read_json(out / "scores.json")


def _rows(models: list[Any], metric: str) -> Iterator[list[float]]:
    """One for each student. What is kept is of fp32, and the times are of int8."""
    teacher, students = models[0], [row for row in models if row["model"] == "student"]
    for fp32, int8, int4 in zip(*(students[first::3] for first in range(3)), strict=True):
        points = [100 * row["metrics"][metric] for row in (teacher, fp32, int8, int4, models[-1])]
        size, kept = 100 * fp32["size"] / teacher["size"], 100 * points[1] / points[0]
        yield [round(one, 1) for one in (size, *points, kept, int8["p95_ms"], teacher["p95_ms"] / int8["p95_ms"])]


def main(tasks: Path, folder: Path, *wanted: str) -> None:
    rows = []
    for task in wanted or _TEACHERS:
        data = _qbqtc(tasks / task, folder / "tasks" / task) if task == "qbqtc" else tasks / task
        teacher = folder / "teachers" / task
        _result(teacher, "finetune", "google-bert/bert-base-chinese", "--task", data, *_TEACHERS[task].split())
        for name, flags in _STUDENTS[task].items():
            given = "--task", data, "--set", f"distill.cache={folder / 'said'}", "--method", *flags.split()
            models = _result(folder / "students" / f"{task}-{name}", "distill", teacher, *given)["models"]
            rows += [(task, name, *row) for row in _rows(models, "macro_f1" if task == "qbqtc" else "accuracy")]
    print_table(_HEADERS, rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
