"""Fitted models: stored under a fingerprint, and pinned until the user asks for something else."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.errors import WenmaiError
from pipeline.graph import STAGES
from pipeline.job import Job
from pipeline.settings.loading import DEFAULTS
from pipeline.workspace.layout import Pin
from pipeline.workspace.storage import MANIFEST, fingerprint, is_whole, read_json, write_json


@dataclass(frozen=True)
class Model:
    folder: Path
    summary: dict[str, Any]  # what the fit reported

    @property
    def fingerprint(self) -> str:
        return self.folder.name


def pinned(job: Job, name: str) -> Model | None:
    """The model in use, or None if it has yet to be fitted for this job's reference and settings."""
    pin = job.workspace.state().models.get(name)
    return _stored(job.workspace.model(pin.fingerprint)) if pin and pin.asked == _asked(job, name) else None


def require(job: Job, name: str) -> Model:
    model = pinned(job, name)
    if model is None:
        raise WenmaiError(f"The stage {name} has not run with the present settings. Run it first.")
    return model


def fit(job: Job, name: str, data: Any, build: Callable[[Path], dict[str, Any]]) -> str:
    """Have `build` write the model into a folder, unless the same one is stored, and pin it.

    `data` identifies what it is fitted on, beyond the models that its stage needs.
    """
    stage = STAGES[name]
    settings = getattr(job.settings, str(stage.settings)).measuring()
    folder = job.workspace.model(fingerprint(name, stage.version, settings, _needed(job, name), data))
    reused = _stored(folder) is not None
    if not reused:
        folder.mkdir(parents=True, exist_ok=True)
        summary = build(folder)
        paths = sorted(path for path in folder.rglob("*") if path.is_file() and path != folder / MANIFEST)
        files = {str(path.relative_to(folder)): {"bytes": path.stat().st_size} for path in paths}
        write_json(folder / MANIFEST, {"model": name, "settings": settings, "summary": summary, "files": files})
    with job.workspace.amending() as state:
        state.models[name] = Pin(fingerprint=folder.name, asked=_asked(job, name))
    return f"{'reused' if reused else 'stored'} models/{folder.name}"


def _stored(folder: Path) -> Model | None:
    manifest = read_json(folder / MANIFEST)
    return Model(folder, manifest["summary"]) if manifest and is_whole(folder, manifest["files"]) else None


def _needed(job: Job, name: str) -> list[str | None]:
    models = (pinned(job, need) for need in STAGES[name].needs if STAGES[need].makes == "model")
    return [model.fingerprint if model else None for model in models]


def _asked(job: Job, name: str) -> str:
    """Covers only what the user changed. A new batch, a new default or a new version of Wenmai refits nothing."""
    section = str(STAGES[name].settings)
    measuring = getattr(job.settings, section).measuring()
    named = {key: value for key, value in measuring.items() if value != DEFAULTS[section][key]}
    reference = job.workspace.state().reference if name == "reference" else None
    return fingerprint(named, _needed(job, name), reference)
