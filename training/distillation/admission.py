"""Loads the teacher and the student's start, and refuses what cannot work before anything is trained."""

import random
from pathlib import Path
from typing import Any

from pipeline import hub
from pipeline.distilling import Request
from pipeline.errors import UsageError
from pipeline.settings.sections import Settings
from pipeline.tasks.example import Example
from pipeline.tasks.reading import Task, sample
from training.distillation.school import DEVICE
from training.distillation.slim import Slim, blank, is_bert, slim_of
from training.distillation.teacher import Teacher
from training.finetuning import models
from training.finetuning.kinds import classifying

_HELD_OUT, _MOST_HELD_OUT = 10, 1000  # one example in so many


def divided(task: Task, most: int) -> tuple[list[Example], list[Example]]:
    """What is trained on, and what is held out. Copies of a held-out example are not trained on."""
    held_out = random.Random(0).sample(task.train, min(len(task.train) // _HELD_OUT, _MOST_HELD_OUT))
    texts = {example[:2] for example in held_out}
    return sample([example for example in task.train if example[:2] not in texts], most), held_out


def teacher_for(request: Request, task: Task, settings: Settings) -> Teacher:
    name = request.teacher
    with hub.located(name) as source:
        model, tokenizer, kind = models.finetuned(source, settings.finetune)
        identity = hub.identity(source)
    if kind not in ("classification", "pairs"):
        raise UsageError(f"{name} has no head for classification. Give it one with `wenmai finetune`.")
    theirs, ours = sorted(model.config.label2id), classifying.labels(task.train)
    if theirs != ours:
        raise UsageError(f"{name} has the labels {theirs[:20]}, and the task {task.name} has {ours[:20]}.")
    if is_bert(model.config):
        model = slim_of(model).to(DEVICE)
    elif request.method in ("prune", "autodisc", "virt"):
        raise UsageError(
            f"{request.method} needs the inside of a BERT or ERNIE, and {name} is a {model.config.model_type} model. "
            "kd and multi-teacher need only its soft labels."
        )
    if request.method == "virt" and (model.config.dual or not all(heads for heads, _ in model.config.widths)):
        raise UsageError(f"virt needs a teacher that attends across the pair in every layer, and {name} does not.")
    return Teacher(model, tokenizer, identity, Path(settings.distill.cache or request.out / "said"))


def start_for(request: Request, task: Task, teacher: Teacher, settings: Settings) -> tuple[Slim, Any]:
    """The model that students are cut from, and its tokenizer. Its labels are in the teacher's order."""
    config, tokenizer = teacher.model.config, teacher.tokenizer
    if request.student:
        labels = [config.id2label[index] for index in range(config.num_labels)]
        with hub.located(request.student) as source:
            if not is_bert(own := models.load_config(source)):
                raise UsageError(f"--student {request.student}: it is a {own.model_type} model, and no BERT or ERNIE.")
            model, tokenizer = models.with_head(source, task.kind, labels, tokenizer.model_max_length, untrained=False)
        start = slim_of(model)
    else:
        start = teacher.model if isinstance(teacher.model, Slim) else blank(config, tokenizer)
    if request.method == "virt":
        ours, theirs = (classifying.inputs_of(task.train, one) for one in (tokenizer, teacher.tokenizer))
        if ours != theirs or not any(ours[0].get("token_type_ids", ())):
            raise UsageError(
                "virt compares attention token by token, so both models need one tokenizer, with token types."
            )
    start.config.task_specific_params = {"wenmai": {"kind": task.kind}}
    return start, tokenizer
