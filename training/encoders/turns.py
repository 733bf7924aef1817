"""Which task each step trains."""

from collections.abc import Sequence

import numpy as np

from training.encoders.recipe import EncoderRecipe

_KEPT_FOR_LATER = 0.6  # of the first task's steps, in the continual order


def phases(recipe: EncoderRecipe) -> np.ndarray:
    """Steps, as [phases, tasks]. A phase brings in one task, and the joint order has only one phase."""
    schedule, count = recipe.schedule, len(recipe.tasks)
    is_known = np.array([name in schedule.learned for name in recipe.tasks])
    new = np.flatnonzero(~is_known)
    if schedule.order == "joint" or not len(new):
        return _divided(schedule.steps, [task.share for task in recipe.tasks.values()])[None]
    # Each later phase trains a task for `again` steps, and its own phase has the rest of its steps.
    part = _KEPT_FOR_LATER / max(count - 1, 1) * (schedule.order == "continual")
    again = int(part * schedule.steps / len(new) / (1 + part * is_known.sum()) + 1e-6)
    totals = _divided(schedule.steps - again * len(new) * int(is_known.sum()), [1] * len(new))
    steps = np.zeros((len(new), count), np.int64)
    for phase, task in enumerate(new):
        steps[phase] = again * is_known
        steps[phase, task], is_known[task] = totals[phase] - again * (len(new) - 1 - phase), True
    return steps


def turns(recipe: EncoderRecipe) -> np.ndarray:
    """For each step, its task. Within a phase each task's steps are evenly spaced."""
    found = []
    for steps in phases(recipe):
        times = np.concatenate([(np.arange(own) + 0.5) / max(own, 1) for own in steps])
        found.append(np.repeat(np.arange(len(steps), dtype=np.uint8), steps)[times.argsort(kind="stable")])
    return np.concatenate(found)


def _divided(steps: int, shares: Sequence[float]) -> np.ndarray:
    return np.diff(np.round(steps * np.cumsum([0, *shares]) / sum(shares)).astype(np.int64))
