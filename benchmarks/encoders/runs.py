"""What the encoders' benchmarks share."""

import subprocess
import warnings
from pathlib import Path

import numpy as np

from benchmarks.timing import WENMAI
from training.encoders import sizing
from training.encoders.data.batches import Batches
from training.encoders.objective import TokenObjective
from training.run import Run

RECIPES = ("bert", "clower", "lert", "ernie1", "ernie2", "ernie3")
_SAMPLE = 2000  # examples

warnings.filterwarnings("ignore", module="megatron|torch")


def files_for(name: str, tasks: Path) -> list[str]:
    own = {"ernie1": f"train.dialogues={tasks / 'kdconv'}", "ernie3": f"train.triples={tasks / 'duie'}"}
    return [f"train.lexicons={tasks / 'thuocl'}"] * name.startswith("ernie") + [own[key] for key in own if key == name]


def pretrain(workspace: Path, recipe: str, name: str, *settings: str) -> Run:
    if not (run := Run(workspace / "runs" / name)).exported():
        flags = [word for setting in settings for word in ("--set", setting)]
        command = [WENMAI, "pretrain", workspace, "--recipe", recipe, "--name", name, *flags]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return run


def measured_flops(run: Run) -> float:
    """Of the whole run, from the real lengths and labels of examples that are spread evenly over it."""
    recipe = run.plan().recipe
    data, depth, total = Batches(run, recipe, []), recipe.schedule.stages[-1], 0.0
    count = recipe.schedule.steps * recipe.data.batch
    for number in np.linspace(0, count - 1, _SAMPLE, dtype=int).tolist():
        example = data.example(task := int(data.turns[number // recipe.data.batch]), number)
        names = [objective.name for objective in data.tasks[task] if isinstance(objective, TokenObjective)]
        predicted = sum(len(example.labels[name].at) for name in names if name in example.labels)
        total += sizing.flops(recipe, depth, [len(example.tokens)], predicted, data.vocabulary_size)
        if words := example.in_words:
            size = data.vocabulary_size + len(data.train.vocabulary.words)
            total += sizing.flops(recipe, depth, [len(words.tokens)], words.masked.sum(), size)
    return total * count / _SAMPLE
