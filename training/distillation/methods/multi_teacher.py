"""A chain of assistants, each half the size of the one before and taught by it. All of them teach the student."""

from functools import partial

from training.distillation.methods.kd import shaped
from training.distillation.school import School
from training.distillation.slim import Slim, cut, size_of

__all__ = ["distil", "shaped"]

_LEAST_STEP = 1.5  # an assistant is so many times the student's size at least
_MOST_GROWTH = 4  # and at most so many times that of the model that it is cut from


def distil(school: School, size: int) -> Slim:
    teachers, start, own = [school.teacher], school.start, size_of(school.teacher.model)
    while (own := own // 2) >= _LEAST_STEP * size:
        if own <= _MOST_GROWTH * max(size_of(school.start), size):
            start = school.taught(
                name := f"assistant-{len(teachers)}-{own}", partial(cut, start, own), teachers[-1:], school.usual_aim()
            )
            teachers.append(school.as_teacher(name, start))
            school.notes.setdefault("assistants", []).append(
                {"size": size_of(start), "held_out": school.score(start), "for": size}
            )
    return school.taught(f"student-{size}", partial(cut, start, size), teachers, school.usual_aim())
