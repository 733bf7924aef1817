"""A run's folder: what it is pinned to, and how far it has got."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from pipeline.annotate.asked import Annotation
from pipeline.workspace.storage import read_json, read_json_lines, write_json
from training.catalogue import AnyRecipe


class Plan(BaseModel):
    """run.json. Resuming never changes it. Paths are relative to the run, so that a workspace can be moved."""

    recipe_name: str
    recipe: AnyRecipe
    as_written: str = ""  # the fingerprint of the recipe's file
    shards: str
    release: int | None = None
    start_from: str | None = None  # another run
    blend: dict[str, int] = {}  # the release of each workspace that the recipe blends in
    pretrained: str | None = None  # the model from elsewhere that it, or a run before it, started from
    annotation: Annotation | None = None
    annotations: str | None = None  # their folder


@dataclass(frozen=True)
class Run:
    folder: Path

    def exists(self) -> bool:
        return (self.folder / "run.json").exists()

    def plan(self) -> Plan:
        return Plan.model_validate(read_json(self.folder / "run.json"))

    def pin(self, plan: Plan) -> None:
        write_json(self.folder / "run.json", plan.model_dump())

    def relative(self, path: Path) -> str:
        return os.path.relpath(path.resolve(), self.folder.resolve())

    @property
    def inputs(self) -> Path:
        """An encoder's tokenizer, and its copies of the user's files."""
        return self.folder / "inputs"

    @property
    def first_weights(self) -> Path:
        """What an encoder takes of the model that it starts from. It goes when the run is exported."""
        return self.inputs / "weights.safetensors"

    def checkpoint(self, step: int) -> Path:
        return self.folder / "checkpoints" / f"step-{step:08}"

    def saved_steps(self) -> list[int]:
        return sorted(int(path.name.removeprefix("step-")) for path in self.folder.glob("checkpoints/step-*"))

    def step(self) -> int:
        return max(self.saved_steps(), default=0)

    def finished(self, stage: int | None = None) -> bool:
        """Whether that stacking stage has ended, or the last one."""
        return self.step() >= self.plan().recipe.schedule.bounds()[stage or -1]

    def exported(self) -> bool:
        return all((self.folder / "hf" / name).is_file() for name in ("config.json", "model.safetensors"))

    def metrics(self) -> list[dict[str, Any]]:
        return read_json_lines(self.folder / "metrics.jsonl")
