"""A run's folder: what it is pinned to, and how far it has got."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from pipeline.workspace.storage import read_json, read_json_lines, write_json
from training.recipe import Recipe


class Plan(BaseModel):
    """run.json. Resuming never changes it. Paths are relative to the run, so that a workspace can be moved."""

    recipe_name: str
    recipe: Recipe
    shards: str
    release: int | None = None
    start_from: str | None = None  # another run
    blend: dict[str, int] = {}  # the release of each workspace that the recipe blends in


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
