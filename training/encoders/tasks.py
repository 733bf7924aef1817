"""Turns the entries of a recipe's tasks into objectives."""

import importlib
import math
import pkgutil
import sys
import traceback
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import ValidationError

from pipeline.errors import UsageError
from pipeline.settings.loading import describe
from training.encoders import objectives as shipped
from training.encoders.objective import Need, Objective
from training.encoders.recipe import EncoderRecipe


def objectives_of(recipe: EncoderRecipe, copies: Path | None = None) -> dict[str, list[Objective]]:
    """By task. A run has `copies` of the user's files."""
    if len(files := own_files(recipe)) > len({path.name for path in files}):
        raise UsageError("Two of the recipe's objectives are in files of the same name. Rename one.")
    tasks = {name: [_objective(entry, copies) for entry in task.objectives] for name, task in recipe.tasks.items()}
    for name, objectives in tasks.items():
        if fault := next(filter(None, (_fault(o, objectives[:i], recipe) for i, o in enumerate(objectives))), None):
            raise UsageError(f"In the task {name}, {fault}.")
    return tasks


def needs_of(objectives: list[Objective]) -> set[Need]:
    return {need for objective in objectives for need in objective.needs}


def together(tasks: dict[str, list[Objective]]) -> int:
    return math.lcm(*(objective.together for objectives in tasks.values() for objective in objectives))


def own_files(recipe: EncoderRecipe) -> set[Path]:
    return {Path(e["use"]) for task in recipe.tasks.values() for e in task.objectives if e["use"].endswith(".py")}


def _fault(objective: Objective, before: list[Objective], recipe: EncoderRecipe) -> str | None:
    name, earlier = objective.name, [other.name for other in before]
    faults = {
        f"{name} stands twice": name in earlier,
        f"{name} makes examples, so it has to come first": before and type(objective).make is not Objective.make,
        f"{name} has to come after {objective.follows}": objective.follows and objective.follows not in earlier,
        f"{name} needs model.words": "words" in objective.needs and not recipe.model.words,
        f"{name} needs model.towers": objective.generates and not recipe.model.towers,
        f"{name} needs a batch that is a multiple of {objective.together}": recipe.data.batch % objective.together,
    }
    return next((fault for fault, holds in faults.items() if holds), None)


def _objective(entry: dict[str, Any], copies: Path | None) -> Objective:
    use = entry["use"]
    names = [module.name for module in pkgutil.iter_modules(shipped.__path__)]
    if use.endswith(".py"):
        if Path(use).stem in names or not Path(use).stem.isidentifier():
            raise UsageError(f"Rename {use}: an objective's file has a name of its own, of letters, digits and `_`.")
        module = _run(copies / Path(use).name if copies else Path(use))
    elif use in names:
        module = importlib.import_module(f"{shipped.__name__}.{use}")
    else:
        raise UsageError(f"There is no objective {use}. Name a Python file, or one of {', '.join(names)}.")
    own = (value for value in vars(module).values() if getattr(value, "__module__", "") == module.__name__)
    found = [value for value in own if isinstance(value, type) and issubclass(value, Objective)]
    if len(found) != 1:
        raise UsageError(f"{use} has to define one subclass of Objective, and has {len(found)}.")
    try:
        return found[0].model_validate({key: value for key, value in entry.items() if key != "use"})
    except ValidationError as error:
        raise UsageError(f"Invalid option of the objective {use}: {describe(error)}.") from None


@cache
def _run(path: Path) -> ModuleType:
    if not path.is_file():
        raise UsageError(f"There is no file {path}.")
    module = ModuleType(f"own_objectives.{path.stem}")
    sys.modules[module.__name__] = module  # pydantic looks types up there
    try:
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        raise UsageError(f"{path}{f', line {lines[-1]}' if lines else ''}: {type(error).__name__}: {error}") from None
    return module
