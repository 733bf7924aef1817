"""Times each command, input format, recipe and DAG on a small and a large input, and prints one table in seconds.

    python -m benchmarks.interfaces DATA [GROUP...]

Every figure is that of a new process, as a user meets it. Run it on an idle machine.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.interfaces import commands, formats, scheduler, training
from benchmarks.interfaces.table import SIZES, Column, Table

# Later groups use the workspaces of `corpus`, and `tasks` a model of `recipes`.
GROUPS = {
    "corpus": commands.time_corpus,
    "formats": formats.time_files,
    "crawls": formats.time_crawls,
    "recipes": training.time_recipes,
    "tasks": training.time_tasks,
    "DAGs": scheduler.time_dags,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"Some of {', '.join(GROUPS)}. By default, all.")
    parser.add_argument("--scratch", type=Path, help="Keep the workspaces here, for a later call with later groups.")
    parser.add_argument("--size", choices=SIZES)
    arguments, table = parser.parse_intermixed_args(), Table()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"there is no group {unknown.pop()}")
    if not (arguments.data / "crawl").is_dir():
        parser.error(f"{arguments.data} has no crawl/. docs/benchmarks.md describes DATA.")
    with tempfile.TemporaryDirectory() as temporary:
        try:
            for group in arguments.groups or GROUPS:
                for size in [arguments.size] if arguments.size else SIZES:
                    scratch = (arguments.scratch or Path(temporary)).resolve()
                    (scratch / size).mkdir(parents=True, exist_ok=True)
                    GROUPS[group](Column(table, group, size, arguments.data.resolve(), scratch))
        finally:
            print(table)


if __name__ == "__main__":
    main()
