"""What the user asked for. The command line and the DAGs each build a `Job`, and every stage receives it."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from pipeline.settings.loading import Overrides, merge, resolve
from pipeline.settings.sections import Settings
from pipeline.workspace.layout import Workspace
from pipeline.workspace.storage import read_json


@dataclass(frozen=True)
class Job:
    workspace: Workspace
    overrides: Overrides = field(default_factory=dict)
    inputs: tuple[str, ...] = ()
    reference: tuple[str, ...] = ()
    refit: bool = False
    until: str = ""  # the last corpus stage; empty in a job that only trains
    recipe: str = ""  # empty in a job that does not train
    name: str = ""
    release: int | None = None
    start_from: str = ""

    @property
    def settings(self) -> Settings:
        """What the workspace remembers, amended by this call."""
        return resolve(merge(self.workspace.state().settings, self.overrides))

    @property
    def run_name(self) -> str:
        return self.name or Path(self.recipe).name.removesuffix(".toml")

    def on_release(self, release: int) -> "Job":
        """This job as a run on `release`, named for its recipe and, if that name is taken, for the release too."""
        plan = read_json(self.workspace.run(self.run_name) / "run.json")
        taken = plan is not None and plan["release"] != release
        return replace(self, release=release, name=f"{self.run_name}-r{release}" if taken else self.run_name)
