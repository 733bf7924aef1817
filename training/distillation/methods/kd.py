"""One step: the first layers of a model learn from the teacher's soft labels and from the gold ones."""

from training.distillation.school import School
from training.distillation.slim import Slim, cut


def shaped(school: School, size: int) -> Slim:
    return cut(school.start, size)


def distil(school: School, size: int) -> Slim:
    return school.taught(f"student-{size}", lambda: shaped(school, size), [school.teacher], school.usual_aim())
