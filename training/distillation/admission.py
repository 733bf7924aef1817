"""Loads the teacher and the student's start, and refuses what cannot work before anything is trained."""

from pathlib import Path
from typing import Any

from pipeline import hub
from pipeline.distilling import Request
from pipeline.errors import UsageError
from pipeline.settings.sections import Settings
from pipeline.tasks.example import ONE_LABEL, Example
from pipeline.tasks.reading import Task, sample
from training.distillation.school import DEVICE
from training.distillation.slim import Slim, blank, can_be_slim, slim_of
from training.distillation.teacher import Teacher
from training.finetuning import models
from training.finetuning.kinds import KINDS

_HELD_OUT, _MOST_HELD_OUT = 10, 1000  # one example in so many


def divided(task: Task, most: int) -> tuple[list[Example], list[Example]]:
    """What is trained on, and what is held out. Copies of a held-out example are not trained on."""
    held_out = sample(task.train, min(len(task.train) // _HELD_OUT, _MOST_HELD_OUT))
    texts = {example[:2] for example in held_out}
    return sample([example for example in task.train if example[:2] not in texts], most), held_out


def teacher_for(request: Request, task: Task, settings: Settings) -> Teacher:
    name, kind = request.teacher, KINDS[task.kind]
    with hub.located(name) as source:
        model, tokenizer, own = models.finetuned(source, settings.finetune)
        identity = hub.identity(source)
    if KINDS[own] is not kind:
        raise UsageError(f"{name} has a head for {own}, not for {task.kind}. Give it one with `wenmai finetune`.")
    theirs, ours = sorted(model.config.label2id), sorted(kind.labels(task.train))
    if ours and theirs != ours:
        raise UsageError(f"{name} has the labels {theirs[:20]}, and the task {task.name} has {ours[:20]}.")
    models.set_kind(model.config, task.kind)
    if can_be_slim(model.config):
        model = slim_of(model).to(DEVICE)
    elif request.method in ("prune", "autodisc", "virt"):
        raise UsageError(
            f"{request.method} needs the inside of a BERT or ERNIE, and {name} is a {model.config.model_type} model. "
            "kd and multi-teacher need only its soft labels."
        )
    if request.method == "virt" and (model.config.dual or not all(heads for heads, _ in model.config.widths)):
        raise UsageError(f"virt needs a teacher that attends across the pair in every layer, and {name} does not.")
    return Teacher(model, tokenizer, identity, Path(settings.distill.cache or request.out / "said"))


def start_for(request: Request, task: Task, teacher: Teacher) -> tuple[Slim, Any, Any]:
    """The model that students are cut from, its tokenizer and its identity. Its labels are in the teacher's order."""
    config, tokenizer, identity = teacher.model.config, teacher.tokenizer, None
    if request.student:
        labels = [config.id2label[index] for index in range(config.num_labels)]
        with hub.located(request.student) as source:
            if not can_be_slim(own := models.load_config(source)):
                raise UsageError(f"--student {request.student}: it is a {own.model_type} model, and no BERT or ERNIE.")
            model, tokenizer = models.with_head(source, task.kind, labels, tokenizer.model_max_length, untrained=False)
            start, identity = slim_of(model), hub.identity(source)
    else:
        start = teacher.model if isinstance(teacher.model, Slim) else blank(config, tokenizer)
    is_virt, inputs_of = request.method == "virt", KINDS[task.kind].inputs_of
    must_agree = request.student and (is_virt or task.kind not in ONE_LABEL)
    if must_agree and inputs_of(task.train, tokenizer) != inputs_of(task.train, teacher.tokenizer):
        what = "virt" if is_virt else task.kind
        raise UsageError(f"{what} is taught token by token, so the student needs the teacher's tokenizer.")
    if is_virt and not any(inputs_of(task.train[:1], tokenizer)[0].get("token_type_ids", ())):
        raise UsageError("virt tells the two texts apart by token types, and this tokenizer gives none.")
    return start, tokenizer, identity
