"""VIRT: a dual encoder learns the attention between two texts that the teacher has, and that it will never use."""

from dataclasses import replace

from training.distillation.school import School
from training.distillation.slim import Slim, cut


def shaped(school: School, size: int) -> Slim:
    student = cut(school.start, size, dual=True, interaction=school.settings.distill.interaction)
    student.classifier.reset_parameters()  # the teacher's reads something else
    return student


def distil(school: School, size: int) -> Slim:
    aim = replace(school.usual_aim(), maps=school.settings.distill.virtual_weight)
    return school.taught(f"student-{size}", lambda: shaped(school, size), [school.teacher], aim)
