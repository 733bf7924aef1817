"""Distils a teacher into a folder: `hf/`, `onnx/`, `report.html` and, last, `scores.json`."""

from bisect import bisect_left
from functools import cache
from pathlib import Path
from typing import Any

import transformers

from pipeline.distilling import Request
from pipeline.errors import UsageError, WenmaiError
from pipeline.progress import log
from pipeline.settings.sections import Settings
from pipeline.tasks.example import ONE_LABEL
from pipeline.tasks.reading import Task, read_task
from pipeline.workspace.storage import fingerprint, read_manifest, write_json
from training.distillation import admission, measuring, report
from training.distillation.general import General
from training.distillation.methods import METHODS
from training.distillation.school import School
from training.distillation.slim import for_transformers, size_of
from training.export import classes
from training.finetuning.kinds import KINDS
from training.finetuning.results import Scores, result_in

_USUAL_SHARE = 0.1
_SHARES = (0.7, 0.5, 0.35, 0.25, 0.15, 0.1, 0.07, 0.05, 0.03, 0.02, 0.01, 0.005, 0.002)  # that a budget chooses among
_TRAINED = 2  # of the largest that fit it


def distill(request: Request, settings: Settings) -> Scores:
    request.check(task := read_task(request.task))
    general = General.at(request.corpus) if request.corpus else None
    teacher = admission.teacher_for(request, task, settings)
    transformers.set_seed(settings.finetune.seed)
    start, tokenizer, identity = admission.start_for(request, task, teacher)
    key = fingerprint(
        [teacher.identity, identity, task.train, task.scored, general and general.files()],
        request.model_dump(include={"method", "keep", "budget_ms", "candidates"}),
        [settings.finetune.model_dump(), settings.distill.model_dump(exclude={"cache"}), settings.train.steps],
    )

    def make(work: Path, made: Path) -> Scores:
        train, held_out = admission.divided(task, settings.finetune.examples)
        unlabelled = general.examples(train, settings.distill.general_examples) if general else []
        school = School(teacher, start, tokenizer, task.kind, train, held_out, unlabelled, settings, work)
        return _distil(request, task, school, made)

    return result_in(request.out, key, make)


def _distil(request: Request, task: Task, school: School, made: Path) -> Scores:
    method, students, rows = METHODS[request.method], {}, list[measuring.Row]()
    for size in _sizes(request, school):
        student = method.distil(school, size)
        students[size_of(student)] = student
        rows += measuring.student_rows(
            student, school.folder / f"onnx-{size_of(student)}", school, task.scored, request.candidates
        )
    if request.budget_ms:
        fitting = [row for row in rows if row["p95_ms"] <= request.budget_ms]
        if not fitting:
            raise _too_slow(request, min(row["p95_ms"] for row in rows))
        best = max(fitting, key=lambda row: (row["held_out"], -row["p95_ms"]))
    else:
        best = rows[0]
    best["chosen"], student = True, students[best["size"]]
    (school.folder / f"onnx-{best['size']}").rename(made / "onnx")
    classes.save(for_transformers(student), made / "hf")
    school.tokenizer.save_pretrained(made / "hf")

    teacher_rows = list(measuring.teacher_rows(school, task.scored, request.candidates, student))
    baseline = [measuring.baseline_row(school.train, task.scored)] if task.kind in ONE_LABEL else []
    scores = {
        "teacher": request.teacher,
        "method": request.method,
        "task": task.name,
        "split": task.split,
        "metric": (metric := KINDS[task.kind].METRIC),
        "score": best["metrics"][metric],
        "precision": best["precision"],
        "parameters": student.num_parameters(),
        "kept": round(best["size"] / teacher_rows[0]["size"], 4),
        "budget_ms": request.budget_ms,
        "request": {"candidates": request.candidates, "threads": school.settings.distill.threads},
        "examples": {"train": len(school.train), "held_out": len(school.held_out), "general": len(school.general)},
        "models": [*teacher_rows, *rows, *baseline],
        **school.notes,
    }
    (made / "report.html").write_text(report.page(scores), "utf-8")
    return scores


def _sizes(request: Request, school: School) -> list[int]:
    """Of the students to train. Those for a budget are measured once, and a second try keeps to them."""
    whole, method = size_of(school.teacher.model), METHODS[request.method]
    if not request.budget_ms:
        as_given = request.student and not request.keep
        size = size_of(school.start) if as_given else int((request.keep or _USUAL_SHARE) * whole)
        method.shaped(school, size)  # which refuses a size that cannot be
        return [size]
    if sizes := read_manifest(school.folder / "sizes.json"):
        return sizes

    @cache
    def milliseconds(size: int) -> float:
        """0 if there is no such student."""
        try:
            student = method.shaped(school, size)
        except UsageError:
            return 0
        found = measuring.int8_latency(student, school.tokenizer, school, request.candidates)
        log.info("%.1f%% of the teacher takes %.1f ms", 100 * size / whole, found)
        return found

    sizes = [size for share in _SHARES if (size := int(share * whole)) <= size_of(school.start) or not request.student]
    first = bisect_left(sizes, True, key=lambda size: milliseconds(size) <= (request.budget_ms or 0))
    if not (chosen := [size for size in sizes[first : first + _TRAINED] if milliseconds(size)]):
        raise _too_slow(request, milliseconds(sizes[first - 1]) if first else 0)
    write_json(school.folder / "sizes.json", chosen)
    return chosen


def _too_slow(request: Request, fastest: Any) -> WenmaiError:
    return WenmaiError(
        f"No student of the method {request.method} answers {request.candidates} candidates within "
        f"{request.budget_ms:g} ms on this machine. The fastest takes {fastest:.3g} ms."
    )
