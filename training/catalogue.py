"""Reads recipes: those that ship with Wenmai, and the user's files, which can amend one of them."""

from importlib import resources
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pipeline.errors import UsageError
from pipeline.settings.loading import describe, read_toml
from training.encoders.recipe import FILES, EncoderRecipe
from training.recipe import Recipe

AnyRecipe = Recipe | EncoderRecipe


def load_recipe(name: str, steps: int = 0) -> Any:
    """`name` is a TOML file or a recipe that ships with Wenmai. `steps` replaces the recipe's, unless it is 0."""
    table = read_table(name)
    if steps and isinstance(table.get("schedule"), dict):
        table["schedule"]["steps"] = steps
    kind: Any = EncoderRecipe if "tasks" in table else Recipe
    try:
        table = kind.model_validate(table).model_dump()
    except ValidationError as error:
        raise UsageError(f"Invalid recipe {name}: {describe(error)}.") from None

    def beside(place: str) -> str:
        return place if "://" in place else str((Path(name).expanduser().parent / Path(place).expanduser()).resolve())

    data = table["data"]
    data["blend"] = {beside(place): share for place, share in data["blend"].items()}
    data |= {key: list(map(beside, data[key])) for key in FILES if key in data}
    for entry in (entry for task in table.get("tasks", {}).values() for entry in task["objectives"]):
        entry["use"] = beside(entry["use"]) if entry["use"].endswith(".py") else entry["use"]
    return kind.model_validate(table)


def read_table(name: str) -> dict[str, Any]:
    """With what it leaves unsaid taken from its `base`."""
    shipped = {path.stem: path for path in Path(str(resources.files(__package__)), "recipes").glob("*.toml")}
    choice = f"The recipes are {', '.join(sorted(shipped))}."
    if name not in shipped and not Path(name).expanduser().is_file():
        raise UsageError(f"There is no recipe or file {name}. {choice}")
    table = read_toml(shipped.get(name) or Path(name).expanduser())
    if "base" not in table:
        return table
    if (base := str(table.pop("base"))) not in shipped:
        raise UsageError(f"Invalid recipe {name}: its base {base} is not a recipe of Wenmai. {choice}")
    return _amended(read_table(base), table)


def _amended(ground: Any, changes: Any) -> Any:
    if not isinstance(ground, dict) or not isinstance(changes, dict):
        return changes
    return ground | {key: _amended(ground.get(key), value) for key, value in changes.items()}
