"""A module for each method. `shaped(school, size)` is the student before it learns, and `distil` gives it after."""

from types import ModuleType

from training.distillation.methods import autodisc, kd, multi_teacher, prune, virt

METHODS: dict[str, ModuleType] = {
    "kd": kd,
    "prune": prune,
    "autodisc": autodisc,
    "multi-teacher": multi_teacher,
    "virt": virt,
}
