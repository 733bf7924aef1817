"""Which files of a task's folder are its splits."""

import re
from pathlib import Path

from pipeline.errors import UsageError

_SPLITS = {"train": "train|training|训练集?", "dev": "dev|val|valid|validation|验证集?", "test": "test|测试集?"}
_NAMES = {
    split: re.compile(rf"(?:[^.~].*[-_.])?(?:{names})(?:[-_. ].*)?", re.IGNORECASE) for split, names in _SPLITS.items()
}


def is_split(path: Path, *splits: str) -> bool:
    return path.is_file() and any(_NAMES[split].fullmatch(path.name) for split in splits)


def file_of(task: Path, split: str) -> Path | None:
    """Of several, the one that has just the split's name. CLUE's `test_public` has the labels that `test` lacks."""
    found = sorted(path for path in task.iterdir() if is_split(path, split))
    for stem in (f"{split}_public", split):
        found = [path for path in found if path.name.lower().removesuffix(".gz").rpartition(".")[0] == stem] or found
    if len(found) > 1:
        names = ", ".join(path.name for path in found)
        raise UsageError(f"The task {task} has several `{split}` files: {names}. Keep one, or name it `{split}`.")
    return found[0] if found else None
