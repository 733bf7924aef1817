"""The rows of a result's table: score, size and latency, of the teacher, each student and a baseline."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from pipeline.tasks.example import Example
from training.distillation import latency
from training.distillation.onnx_files import write_onnx
from training.distillation.school import School
from training.distillation.serving import PRECISIONS, Served
from training.distillation.slim import Slim, configured, filled, size_of
from training.distillation.teacher import LOGITS
from training.finetuning.batches import logits
from training.finetuning.kinds import KINDS, metrics_of

Row = dict[str, Any]


def _served(folder: Path, tokenizer: Any, precision: str, school: School) -> Served:
    return Served(
        folder, tokenizer.backend_tokenizer, tokenizer.model_max_length, precision, school.settings.distill.threads
    )


def _p95(served: Served, tokenizer: Any, school: School, candidates: int) -> float:
    inputs_of = partial(KINDS[school.kind].inputs_of, tokenizer=tokenizer)
    return latency.of_served(served, inputs_of, school.held_out, candidates)


def int8_latency(model: Slim, tokenizer: Any, school: School, candidates: int) -> float:
    with tempfile.TemporaryDirectory(prefix="wenmai-") as scratch:
        write_onnx(model, Path(scratch), ["int8"])
        return _p95(_served(Path(scratch), tokenizer, "int8", school), tokenizer, school, candidates)


def student_rows(student: Slim, folder: Path, school: School, scored: list[Example], candidates: int) -> Iterator[Row]:
    """Writes its ONNX files in `folder`, and measures each precision as it would be served."""

    def row(served: Served) -> Row:
        held_out, metrics = (
            school.metrics(student, school.tokenizer, own, lambda _, features: served.logits(features))
            for own in (school.held_out, scored)
        )
        return {
            "metrics": metrics,
            "held_out": held_out[KINDS[school.kind].METRIC],
            "size": size_of(student),
            "bytes": sum(path.stat().st_size for path in served.files.values()),
            "p95_ms": _p95(served, school.tokenizer, school, candidates),
        }

    write_onnx(student, folder)
    for precision in PRECISIONS:
        yield {"model": "student", "precision": precision} | row(_served(folder, school.tokenizer, precision, school))


def teacher_rows(school: School, scored: list[Example], candidates: int, student: Slim) -> Iterator[Row]:
    """Beside a dual student, a dual encoder of its shape shows what caching alone is worth."""
    teacher, model = school.teacher, school.teacher.model
    metrics = school.metrics(model, teacher.tokenizer, scored, lambda _, features: teacher.says(features, LOGITS)[0])
    row = {"model": "teacher", "metrics": metrics, "size": size_of(model)}
    if not isinstance(model, Slim):
        yield row | {"precision": "fp32, torch", "p95_ms": _torch_latency(school, candidates)}
        return
    yield row | {
        "precision": "fp32, timed in int8",
        "p95_ms": int8_latency(model, teacher.tokenizer, school, candidates),
    }
    if student.config.dual:
        shape = configured(model.config, model.config.widths, dual=True, interaction=student.config.interaction)
        milliseconds = int8_latency(dual := filled(shape, {}), teacher.tokenizer, school, candidates)
        yield {"model": "teacher's shape, cached", "precision": "int8", "size": size_of(dual), "p95_ms": milliseconds}


def _torch_latency(school: School, candidates: int) -> float:
    model, tokenizer = school.teacher.model.cpu(), school.teacher.tokenizer

    def answer(examples: list[Example]) -> Any:
        return logits(model, KINDS[school.kind].inputs_of(examples, tokenizer), label="")

    with _threads(school.settings.distill.threads):
        return latency.p95(lambda examples: partial(answer, examples), school.held_out, candidates)


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def baseline_row(train: list[Example], scored: list[Example]) -> Row:
    """Logistic regression on the TF-IDF of one and two characters. A pair's count by text, and by being in both."""

    def terms(example: Example) -> list[str]:
        sides = [
            [text[at : at + n] for n in (1, 2) for at in range(len(text) - n + 1)]
            for text in example[:2]
            if text is not None
        ]
        both = set(sides[0]) & set(sides[1]) if sides[1:] else set()
        return [
            *(f"{side}{term}" for side, own in enumerate(sides) for term in own),
            *(f"both{len(term)}" for term in both),
            "",
        ]

    model = make_pipeline(
        TfidfVectorizer(analyzer=terms, sublinear_tf=True), LogisticRegression(alpha=0.25, max_iter=300)
    )
    model.fit(train, [example.gold for example in train])
    predictions = [{"label": label} for label in model.predict(scored)]
    return {"model": "TF-IDF", "metrics": metrics_of("classification", scored, predictions)}
