"""The options that commands share, and the job that they make."""

import os
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pipeline.errors import UsageError
from pipeline.extras import Extra, require

if TYPE_CHECKING:
    from pipeline.job import Job
    from pipeline.settings.sections import Settings

Until = StrEnum("Until", ["fetch", "extract", "filter", "dedup", "perplexity", "quality", "release", "tokenize"])

INPUT_HELP = "Files, folders, globs, fsspec URLs, or crawls: CC-MAIN-2026-51, or latest."
Inputs = Annotated[list[str] | None, Argument(metavar="INPUT...", help=INPUT_HELP)]
Existing = Annotated[str, Argument(metavar="W", help="The workspace.")]
Out = Annotated[str, Option(metavar="W", help="The workspace: a folder or s3://BUCKET/PREFIX. It is made if need be.")]
Reference = Annotated[
    list[str] | None, Option(metavar="PATH", help="Trusted prose to fit the models on. The workspace remembers it.")
]
Refit = Annotated[bool, Option("--refit", help="Fit the models and the tokenizer again, on what there is now.")]
Everything = Annotated[bool, Option("--all", help="Read every file of a crawl, which is about 90 TB.")]
DryRun = Annotated[bool, Option("--dry-run", help="Only print how many files and bytes would be read.")]
Recipe = Annotated[str, Option(metavar="NAME_OR_FILE", help="What to train.")]
Name = Annotated[str, Option(metavar="RUN", help="The run's name. By default, the recipe's.", show_default=False)]
MODEL_HELP = "A run's folder, a model's folder, or a hub's name."
TASK_HELP = "A folder with `train` and `dev` or `test` files."
Model = Annotated[str, Argument(metavar="MODEL", help=MODEL_HELP)]
FROM_HELP = "Start from a finished run's weights. An encoder can also start from a model's folder or a hub's name."
Yes = Annotated[bool, Option("--yes", "-y", help="Delete without asking.")]
Config = Annotated[Path | None, Option(metavar="FILE.toml", help="Settings from a file.")]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="SECTION.KEY=VALUE", help="One setting, or preset=wenjin. It wins over the file."),
]


def job_of(out: str, config: Path | None, assignments: list[str] | None, **fields: Any) -> Job:
    from pipeline.job import Job
    from pipeline.progress import log_to_console
    from pipeline.settings.loading import parse
    from pipeline.startup import keep_arrow_from_pandas
    from pipeline.workspace.layout import Workspace

    log_to_console()
    keep_arrow_from_pandas()
    if not out.strip() or fields.get("recipe") == "":
        raise UsageError(f"The {'name of the recipe' if out.strip() else 'path of the workspace'} is empty.")
    fields = {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}
    return Job(
        Workspace.at(out), parse(config, assignments or []), **{k: v for k, v in fields.items() if v is not None}
    )


def settings_for(extra: Extra, config: Path | None, assignments: list[str] | None) -> Settings:
    """For a command that has no workspace."""
    require(extra)
    return job_of(os.devnull, config, assignments).settings
