"""Which files of the task folders are evaluation sets."""

from collections.abc import Iterable
from pathlib import Path

from pipeline.errors import UsageError
from pipeline.tasks.files import is_split


def evaluation_files(tasks: Iterable[str]) -> list[tuple[str, Path]]:
    """Each with a name for messages. A file that is named itself is one, whatever it is called."""
    found = []
    for task in map(Path, tasks):
        if not task.exists():
            raise UsageError(f"decontaminate.tasks names {task}, which does not exist.")
        files = sorted(p for p in task.rglob("*") if is_split(p, "dev", "test"))
        if task.is_dir() and not files:
            raise UsageError(f"The task {task} has no `dev` or `test` file, so there is nothing to keep out.")
        found += [(f"{path.parent.name}/{path.name}", path) for path in files or [task]]
    return found
