"""AutoDisc: nested assistants are trained at once, and the best for its size teaches the student."""

from contextlib import suppress
from dataclasses import replace

from pipeline.errors import UsageError
from training.distillation.lesson import Aim
from training.distillation.methods.prune import shaped
from training.distillation.pruning import sliced, widths_within
from training.distillation.school import School
from training.distillation.slim import Slim, size_of

__all__ = ["distil", "shaped"]

SHARES = (0.5, 0.4, 0.3, 0.2, 0.15, 0.1, 0.05)  # of the teacher, that the assistants keep
_AIM = Aim(soft=0.5, states=0.5)


def distil(school: School, size: int) -> Slim:
    teacher, whole = school.teacher, size_of(school.teacher.model)
    ranked, nested = school.ranked("ranked", teacher.model), {}
    for share in (share for share in SHARES if int(share * whole) > size):
        with suppress(UsageError):  # it would have no head
            nested[share] = widths_within(ranked, int(share * whole))
    if nested:
        aim, largest = (
            replace(_AIM, nested=tuple(nested.values()), sampled=school.settings.distill.sampled),
            nested[max(nested)],
        )
        shared = school.taught(f"assistants-{len(nested)}", lambda: sliced(ranked, largest), [teacher], aim)
        scores = {share: school.score(sliced(shared, widths)) for share, widths in nested.items()}
        best = chosen(scores, school.settings.distill.tradeoff)
        school.notes.setdefault("assistants", []).append({"held_out": scores, "chosen": best, "for": size})
        ranked = school.ranked(
            name := f"assistant-{len(nested)}-{best}", sliced(shared, nested[best]).to(shared.device)
        )
        teacher = school.as_teacher(name, ranked)
    return school.taught(f"student-{size}", lambda: sliced(ranked, widths_within(ranked, size)), [teacher], _AIM)


def chosen(scores: dict[float, float], tradeoff: float) -> float:
    """The share whose score, with a reward for what it leaves out, is highest."""
    return max(scores, key=lambda share: scores[share] + tradeoff * (1 - share))
