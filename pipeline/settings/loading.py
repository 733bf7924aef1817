"""Reads `--config` and `--set` into overrides: the settings that the user named, by section."""

import difflib
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pipeline.errors import UsageError
from pipeline.settings.presets import PRESETS
from pipeline.settings.sections import Settings

Overrides = dict[str, dict[str, Any]]

DEFAULTS = Settings().model_dump(mode="json")
NAMES = [f"{section}.{key}" for section, values in DEFAULTS.items() for key in values]


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise UsageError(f"{path} is not TOML in UTF-8: {error}.") from None


def describe(error: ValidationError) -> str:
    """The first fault that pydantic found, as a phrase."""
    fault = error.errors()[0]
    message = fault["msg"].removeprefix("Value error, ")
    if not fault["loc"]:
        return message
    # An address that was refused may have a password in it.
    value = (
        "" if isinstance(fault["input"], dict) or str(fault["loc"][-1]).endswith("_url") else f" = {fault['input']!r}"
    )
    return f"{'.'.join(map(str, fault['loc']))}{value}: {message}"


def parse(config: Path | None = None, assignments: Iterable[str] = ()) -> Overrides:
    """Validated overrides. Assignments, `section.key=value`, win over the file."""
    pairs = list(_flatten(read_toml(config))) if config else []
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise UsageError(f"A setting is written section.key=value, not {assignment!r}.")
        pairs.append((name.strip(), value.strip()))

    # A preset is the ground that the other settings amend, wherever it was named.
    presets = [value for name, value in pairs if name == "preset"]
    overrides = _preset(str(presets[-1])) if presets else {}
    for name, value in (pair for pair in pairs if pair[0] != "preset"):
        section, _, key = name.partition(".")
        if name.startswith(("spark.conf.", "slurm.options.")):
            table, _, entry = key.partition(".")
            overrides.setdefault(section, {}).setdefault(table, {})[entry] = value
        elif name in NAMES:
            overrides.setdefault(section, {})[key] = value
        else:
            nearest = difflib.get_close_matches(name, [*NAMES, "preset"], n=1, cutoff=0)[0]
            raise UsageError(f"There is no setting {name}. The nearest is {nearest}.")
    return resolve(overrides).model_dump(mode="json", exclude_unset=True)


def _preset(name: str) -> Overrides:
    """It names every setting that any preset changes, because a workspace remembers those of the last one."""
    if name not in PRESETS:
        raise UsageError(f"There is no preset {name}. The presets are {' and '.join(PRESETS)}.")
    changed = reduce(merge, PRESETS.values())
    return merge(
        {section: {key: DEFAULTS[section][key] for key in changed[section]} for section in changed}, PRESETS[name]
    )


def merge(earlier: Overrides, later: Overrides) -> Overrides:
    return {section: earlier.get(section, {}) | later.get(section, {}) for section in earlier | later}


def resolve(overrides: Overrides) -> Settings:
    try:
        return Settings.model_validate(overrides)
    except ValidationError as error:
        raise UsageError(f"Invalid setting {describe(error)}.") from None


def _flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
