"""Fitted models: stored under a fingerprint, and pinned until the user asks for something else."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.errors import WenmaiError
from pipeline.graph import STAGES
from pipeline.job import Job
from pipeline.progress import log
from pipeline.settings.loading import DEFAULTS
from pipeline.settings.sections import Settings
from pipeline.workspace.layout import Pin, State
from pipeline.workspace.mirror import mirror, pull, push
from pipeline.workspace.storage import (
    MANIFEST,
    Files,
    Place,
    checksums,
    damaged,
    describe,
    fingerprint,
    read_manifest,
    sizes_under,
    write_json,
)


@dataclass(frozen=True)
class Model:
    """Small enough to send to a task."""

    folder: Place
    files: Files
    summary: dict[str, Any]  # what the fit reported

    @property
    def fingerprint(self) -> str:
        return self.folder.name

    def local(self) -> Path:
        """A folder on this machine that has the files."""
        return pull(self.folder, self.files)


def pinned(job: Job, name: str) -> Model | None:
    """The model in use, or None if it has yet to be fitted for this job's reference and settings."""
    pin = _pin(job.workspace.state(), job.settings, name)
    return _stored(job.workspace.model(pin)) if pin else None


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
    needed = _needed(job.workspace.state(), job.settings, name)
    folder = job.workspace.model(fingerprint(name, stage.version, settings, needed, data))
    reused = _stored(folder) is not None
    if not reused:
        store(folder, build, model=name, settings=settings)
    with job.workspace.amending() as state:
        batches = len(job.workspace.batches())
        state.models[name] = Pin(fingerprint=folder.name, asked=_asked(state, job.settings, name), batches=batches)
    return f"{'reused' if reused else 'stored'} models/{folder.name}"


def store(folder: Place, build: Callable[[Path], dict[str, Any]], **facts: Any) -> Model:
    """The model in `folder`, which `build` writes unless it is there."""
    if model := _stored(folder):
        return model
    for name in damaged(folder, (read_manifest(folder / MANIFEST) or {}).get("files", {})):
        log.warning("%s is missing or cut short, and is rebuilt.", folder / name)
    local = mirror(folder)
    local.mkdir(parents=True, exist_ok=True)
    summary = build(local)
    files = {name: describe(local / name) for name in sizes_under(local) if name != MANIFEST}
    push(folder, files)
    write_json(folder / MANIFEST, facts | {"summary": summary, "files": files})
    return Model(folder, files, summary)


def label_files(settings: Settings) -> list[list[str]]:
    """They count by their content, so that more labels in a file fit the classifier again."""
    return [checksums(paths, "classifier") for paths in (settings.classifier.good, settings.classifier.bad)]


def _stored(folder: Place) -> Model | None:
    manifest = read_manifest(folder / MANIFEST)
    whole = manifest and not damaged(folder, manifest["files"])
    return Model(folder, manifest["files"], manifest["summary"]) if whole else None


def _pin(state: State, settings: Settings, name: str) -> str | None:
    pin = state.models.get(name)
    return pin.fingerprint if pin and pin.asked == _asked(state, settings, name) else None


def _needed(state: State, settings: Settings, name: str) -> list[str | None]:
    return [_pin(state, settings, need) for need in STAGES[name].needs if STAGES[need].makes == "model"]


def _asked(state: State, settings: Settings, name: str) -> str:
    """Covers only what the user changed. A new batch, a new default or a new version of Wenmai refits nothing."""
    section = str(STAGES[name].settings)
    named = {
        key: value for key, value in getattr(settings, section).measuring().items() if value != DEFAULTS[section][key]
    }
    given = state.reference if name == "reference" else label_files(settings) if name == "classifier" else None
    return fingerprint(named, _needed(state, settings, name), given)
