"""What the user asked for. The command line and the DAGs each build a `Job`, and every stage receives it."""

import json
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pipeline.settings.loading import Overrides, merge, resolve
from pipeline.settings.sections import Settings
from pipeline.workspace.layout import Workspace
from pipeline.workspace.storage import read_json

CRAWL_NAME = re.compile(r"CC-MAIN-\d{4}-\d\d")  # the three crawls before these are in ARC format
LATEST = "latest"


@dataclass(frozen=True)
class Job:
    workspace: Workspace
    overrides: Overrides = field(default_factory=dict)
    inputs: tuple[str, ...] = ()
    reference: tuple[str, ...] = ()
    everything: bool = False  # all files of the crawls, whatever `crawl.files` says
    group: tuple[int, int] | None = None  # extract only this group of the parts, out of so many
    refit: bool = False
    until: str = ""  # the last corpus stage; empty in a job that only trains
    recipe: str = ""  # empty in a job that does not train
    name: str = ""
    release: int | None = None
    start_from: str = ""
    owner: str = ""  # names a job whose stages run in processes of their own

    @property
    def settings(self) -> Settings:
        """What the workspace remembers, amended by this call."""
        return resolve(merge(self.workspace.state().settings, self.overrides))

    @property
    def crawls(self) -> list[str]:
        """The inputs that name a crawl. A folder of such a name is written `./latest`."""
        return [name for name in self.inputs if name == LATEST or CRAWL_NAME.fullmatch(name)]

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(name for name in self.inputs if name not in self.crawls)

    @property
    def run_name(self) -> str:
        return self.name or Path(self.recipe).name.removesuffix(".toml")

    def to_json(self) -> str:
        return json.dumps(vars(self) | {"workspace": str(self.workspace.root)})

    @classmethod
    def from_json(cls, text: str) -> Job:
        fields: Any = {
            key: tuple(value) if isinstance(value, list) else value for key, value in json.loads(text).items()
        }
        return cls(**fields | {"workspace": Workspace.at(fields["workspace"])})

    def on_release(self, release: int) -> Job:
        """This job as a run on `release`, named for its recipe and, if that name is taken, for the release too."""
        plan = read_json(self.workspace.run(self.run_name) / "run.json")
        taken = plan is not None and plan["release"] != release
        return replace(self, release=release, name=f"{self.run_name}-r{release}" if taken else self.run_name)
