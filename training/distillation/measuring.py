"""The rows of a result's table: score, size and latency, of the teacher, each student and a baseline."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from pipeline.tasks.example import Example
from training.distillation import latency
from training.distillation.onnx_files import write_onnx
from training.distillation.school import School, scores_of
from training.distillation.serving import PRECISIONS, Served
from training.distillation.slim import Slim, configured, filled, size_of
from training.distillation.teacher import LOGITS
from training.finetuning.batches import padded
from training.finetuning.kinds.classifying import inputs_of, texts_of

Row = dict[str, Any]


def _served(folder: Path, tokenizer: Any, precision: str, school: School) -> Served:
    return Served(
        folder, tokenizer.backend_tokenizer, tokenizer.model_max_length, precision, school.settings.distill.threads
    )


def int8_latency(model: Slim, tokenizer: Any, school: School, candidates: int) -> float:
    with tempfile.TemporaryDirectory(prefix="wenmai-") as scratch:
        write_onnx(filled(model.config, model.state_dict()), Path(scratch), ["int8"])
        return latency.of_served(
            _served(Path(scratch), tokenizer, "int8", school), texts_of(school.held_out), candidates
        )


def student_rows(student: Slim, folder: Path, school: School, scored: list[Example], candidates: int) -> Iterator[Row]:
    """Writes its ONNX files in `folder`, and measures each precision as it would be served."""
    write_onnx(student, folder)
    for precision in PRECISIONS:
        served = _served(folder, school.tokenizer, precision, school)
        held_out, metrics = (
            scores_of(own, served.logits(texts_of(own)), student.config.id2label) for own in (school.held_out, scored)
        )
        yield {
            "model": "student",
            "precision": precision,
            "metrics": metrics,
            "held_out": held_out["accuracy"],
            "size": size_of(student),
            "bytes": sum(path.stat().st_size for path in served.files.values()),
            "p95_ms": latency.of_served(served, texts_of(school.held_out), candidates),
        }


def teacher_rows(school: School, scored: list[Example], candidates: int, student: Slim) -> Iterator[Row]:
    """Its score is fp32's. Beside a dual student, a dual encoder of its shape shows what caching alone is worth."""
    teacher, model = school.teacher, school.teacher.model
    metrics = scores_of(scored, np.stack(teacher.says(scored, LOGITS)[0]), model.config.id2label)
    row = {"model": "teacher", "metrics": metrics, "size": size_of(model)}
    if not isinstance(model, Slim):
        yield row | {"precision": "fp32, torch", "p95_ms": _torch_latency(school, candidates)}
        return
    yield row | {"precision": "int8", "p95_ms": int8_latency(model, teacher.tokenizer, school, candidates)}
    if student.config.dual:
        dual = Slim(configured(model.config, model.config.widths, dual=True, interaction=student.config.interaction))
        milliseconds = int8_latency(dual, teacher.tokenizer, school, candidates)
        yield {"model": "teacher's shape, cached", "precision": "int8", "size": size_of(dual), "p95_ms": milliseconds}


def _torch_latency(school: School, candidates: int) -> float:
    model, tokenizer = school.teacher.model.cpu().eval(), school.teacher.tokenizer

    def answer(examples: Any) -> Any:
        return model(**padded(inputs_of(examples, tokenizer), model.config.pad_token_id))

    with torch.inference_mode(), _threads(school.settings.distill.threads):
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

    model = make_pipeline(TfidfVectorizer(analyzer=terms, sublinear_tf=True), LogisticRegression(C=4, max_iter=300))
    model.fit(train, [example.gold for example in train])
    return {
        "model": "TF-IDF",
        "metrics": scores_of(scored, model.predict_proba(scored), dict(enumerate(model.classes_))),
    }
