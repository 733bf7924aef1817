"""The teacher without its least important heads and neurons, and mended, which then learns as in `kd`."""

from training.distillation.pruning import sliced, widths_within
from training.distillation.school import School
from training.distillation.slim import Slim


def shaped(school: School, size: int) -> Slim:
    ranked = school.ranked("ranked", school.teacher.model)
    return sliced(ranked, widths_within(ranked, size))


def distil(school: School, size: int) -> Slim:
    name, ranked = f"student-{size}", school.ranked("ranked", school.teacher.model)
    return school.taught(name, lambda: school.pruned(name, ranked, size), [school.teacher], school.usual_aim())
