"""What the user asked for. The command line and the DAGs each build a `Job`, and every stage receives it."""

from dataclasses import dataclass, field
from pathlib import Path

from pipeline.settings.loading import Overrides, merge, resolve
from pipeline.settings.sections import Settings
from pipeline.workspace.layout import Workspace


@dataclass(frozen=True)
class Job:
    workspace: Workspace
    overrides: Overrides = field(default_factory=dict)
    inputs: tuple[str, ...] = ()
    reference: tuple[str, ...] = ()
    refit: bool = False
    recipe: str = ""  # empty in a job that does not train
    name: str = ""
    release: int | None = None
    start_from: str = ""

    @property
    def named_settings(self) -> Overrides:
        """What the workspace remembers, amended by this call."""
        return merge(self.workspace.state().settings, self.overrides)

    @property
    def settings(self) -> Settings:
        return resolve(self.named_settings)

    @property
    def run_name(self) -> str:
        return self.name or Path(self.recipe).name.removesuffix(".toml")
