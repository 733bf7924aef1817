"""Finds a spaCy pipeline, and its labels."""

import sys
from importlib.util import find_spec
from pathlib import Path

from pipeline.annotate.tags import NO_ENTITY
from pipeline.errors import UsageError
from pipeline.extras import require
from pipeline.workspace.storage import read_json

DEFAULT = "zh_core_web_sm"
_COMPONENTS = {"pos": "tagger", "entity": "ner", "relation": "parser"}


def folder_of(name: str) -> Path:
    """`name` is that of an installed package, or a folder."""
    require("annotate")
    package = find_spec(name) if name.isidentifier() else None
    root = Path(package.origin).parent if package and package.origin else Path(name)
    if config := next((path for pattern in ("config.cfg", "*/config.cfg") for path in root.glob(pattern)), None):
        return config.parent
    if not name.isidentifier():
        raise UsageError(f"annotate.tagger: {name} is no folder of a spaCy pipeline.")
    command = (
        f"{Path(sys.executable).with_name('wenmai')} tagger"
        if name == DEFAULT
        else f"{sys.executable} -m spacy download {name}"
    )
    raise UsageError(f"This recipe needs the tagger {name}. Install it with: {command}")


def describe(name: str) -> tuple[str, dict[str, list[str]]]:
    """Its full name with the version, and its labels. spaCy is not imported."""
    meta = read_json(folder_of(name) / "meta.json") or {}
    labels = {column: meta.get("labels", {}).get(component) for column, component in _COMPONENTS.items()}
    if lacking := [_COMPONENTS[column] for column, own in labels.items() if not own or len(own) > 250]:
        raise UsageError(f"annotate.tagger: {name} needs a `{lacking[0]}` with 1 to 250 labels.")
    return f"{meta['lang']}_{meta['name']}-{meta['version']}", labels | {"entity": [NO_ENTITY, *labels["entity"]]}
