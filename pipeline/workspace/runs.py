"""What the corpus side needs to know of training runs."""

from collections.abc import Collection
from pathlib import PurePosixPath

from pipeline.workspace.layout import Workspace
from pipeline.workspace.storage import read_json


def pins(workspace: Workspace) -> dict[str, int]:
    """Each run's release."""
    return {name: read_json(workspace.run(name) / "run.json")["release"] for name in workspace.runs()}


def trained_on(workspace: Workspace, releases: Collection[int]) -> list[str]:
    """The runs on these releases, and those that started from their weights."""
    plans = {name: read_json(workspace.run(name) / "run.json") for name in workspace.runs()}
    found = {name for name, plan in plans.items() if plan["release"] in releases}
    for _ in plans:
        found |= {name for name, plan in plans.items() if PurePosixPath(plan["start_from"] or "").name in found}
    return sorted(found)
