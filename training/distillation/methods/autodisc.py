"""AutoDisc: nested assistants are trained at once, and the best for its size teaches the student."""

from dataclasses import replace

from training.distillation.lesson import Aim
from training.distillation.methods.prune import pruned, ranked, shaped
from training.distillation.pruning import sliced, widths_within
from training.distillation.school import School
from training.distillation.slim import Slim, size_of

__all__ = ["distil", "shaped"]

SHARES = (0.5, 0.4, 0.3, 0.2, 0.15, 0.1, 0.05)  # of the teacher, that the assistants keep
_AIM = Aim(soft=0.5, states=0.5)


def distil(school: School, size: int) -> Slim:
    teacher, whole = school.teacher, ranked(school, "teacher", school.teacher.model)
    sizes = {share: own for share in SHARES if (own := int(share * size_of(whole))) > size}
    if sizes:
        largest = ranked(school, "assistants", pruned(school, "assistants", whole, sizes[SHARES[0]]))
        nested = {share: widths_within(largest, own) for share, own in sizes.items()}
        aim = replace(_AIM, nested=tuple(nested.values()), sampled=school.settings.distill.sampled)
        shared = school.taught(f"assistants-{len(nested)}", lambda: largest, [teacher], aim)
        scores = {share: school.score(sliced(shared, widths)) for share, widths in nested.items()}
        best = chosen(scores, school.settings.distill.tradeoff)
        school.notes.setdefault("assistants", []).append({"held_out": scores, "chosen": best, "for": size})
        whole = ranked(school, name := f"assistant-{len(nested)}-{best}", sliced(shared, nested[best]))
        teacher = school.as_teacher(f"{name}-ranked", whole)
    return school.taught(name := f"student-{size}", lambda: pruned(school, name, whole, size), [teacher], _AIM)


def chosen(scores: dict[float, float], tradeoff: float) -> float:
    """The share whose score, with a reward for what it leaves out, is highest."""
    return max(scores, key=lambda share: scores[share] + tradeoff * (1 - share))
