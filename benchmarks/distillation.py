"""Fine-tunes bert-base-chinese on three tasks, distils each teacher in several ways, and prints one table.

    python -m benchmarks.distillation ../shared/data/tasks FOLDER [TASK...]

Teachers, what they say and students are kept in FOLDER, and finished work is not repeated.
"""

import subprocess
import sys
from pathlib import Path
from typing import Any

import orjson

from benchmarks.timing import WENMAI
from pipeline.cli.output import print_table
from pipeline.tasks.files import file_of, read_rows
from pipeline.workspace.storage import read_json

_TEACHERS = {
    "ocnli": (),
    "waimai_10k": ("finetune.epochs=1",),
    "qbqtc": ("finetune.epochs=1", "finetune.examples=10000"),
}
_INTERACTION, _NO_MAPS = "distill.interaction=true", "distill.virtual_weight=0"
_STUDENTS = {  # a method, and settings
    "ocnli": {
        "kd": ("kd",),
        "prune": ("prune",),
        "dual": ("virt", _NO_MAPS),
        "maps": ("virt",),
        "interaction": ("virt", _NO_MAPS, _INTERACTION),
        "virt": ("virt", _INTERACTION),
    },
    "waimai_10k": {"kd": ("kd",), "prune": ("prune",)},
    "qbqtc": {"virt": ("virt", _INTERACTION, "finetune.examples=10000")},
}


def _qbqtc(given: Path, folder: Path) -> Path:
    """It has no `train`. Its `dev` serves, less the pairs that are also in `test`."""
    dev, test = (read_rows(file_of(given, split) or given) for split in ("dev", "test"))
    scored = {frozenset((row["text_a"], row["text_b"])) for row in test}
    train = [row for row in dev if frozenset((row["text_a"], row["text_b"])) not in scored]
    folder.mkdir(parents=True, exist_ok=True)
    for split, rows in (("train", train), ("test", test)):
        (folder / f"{split}.jsonl").write_bytes(b"\n".join(map(orjson.dumps, rows)))
    return folder


def _result(out: Path, words: tuple[Any, ...], settings: tuple[str, ...]) -> Any:
    if not (out / "scores.json").exists():
        flags = [word for setting in settings for word in ("--set", setting)]
        subprocess.run([WENMAI, *map(str, words), "--out", out, *flags], check=True, stdout=subprocess.DEVNULL)
    return read_json(out / "scores.json")


def _row(task: str, name: str, scores: Any) -> tuple[Any, ...]:
    metric, rows = "macro_f1" if task == "qbqtc" else "accuracy", scores["models"]
    teacher, baseline, (fp32, int8, int4) = rows[0], rows[-1], rows[-4:-1]
    points = [round(100 * row["metrics"][metric], 1) for row in (teacher, fp32, int8, int4, baseline)]
    kept = 100 * int8["metrics"][metric] / teacher["metrics"][metric]
    return task, name, *points, round(kept, 1), int8["p95_ms"], round(teacher["p95_ms"] / int8["p95_ms"], 1)


def main(tasks: Path, folder: Path, *wanted: str) -> None:
    rows = []
    for task in wanted or _TEACHERS:
        data = _qbqtc(tasks / task, folder / "tasks" / task) if task == "qbqtc" else tasks / task
        teacher = folder / "teachers" / task
        _result(teacher, ("finetune", "google-bert/bert-base-chinese", "--task", data), _TEACHERS[task])
        for name, (method, *own) in _STUDENTS[task].items():
            words = (
                "distill",
                teacher,
                "--method",
                method,
                "--task",
                data,
                "--candidates",
                100 if task == "qbqtc" else 1,
            )
            settings = f"distill.cache={folder / 'said'}", "finetune.epochs=2", *own
            rows.append(_row(task, name, _result(folder / "students" / f"{task}-{name}", words, settings)))
    headers = "task", "student", "teacher", "fp32", "int8", "int4", "TF-IDF", "% kept", "p95 ms", "times as fast"
    print_table(headers, rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
