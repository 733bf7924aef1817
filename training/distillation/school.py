"""What every method has to work with: the teacher, the examples, and a folder in which each finished model is kept."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from pipeline import hub
from pipeline.progress import log
from pipeline.settings.sections import Settings
from pipeline.tasks.example import Example, Kind
from pipeline.workspace.storage import delete
from training.distillation.lesson import Aim, Lesson
from training.distillation.slim import Slim, class_of, size_of
from training.distillation.teacher import LOGITS, STATES, Teacher, Wanted
from training.finetuning import fitting
from training.finetuning.batches import Ask, Feature, logits
from training.finetuning.kinds import KINDS, metrics_of

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_EPOCHS, _BASE_SIZE = 4, 85_000_000  # the latter is BERT-base's


@dataclass(frozen=True)
class School:
    teacher: Teacher
    start: Slim  # what students are cut from
    tokenizer: Any  # theirs
    kind: Kind
    train: list[Example]
    held_out: list[Example]  # of the task's `train`. Every choice is made on these
    general: list[Example]
    settings: Settings
    folder: Path
    notes: dict[str, Any] = field(default_factory=dict)  # for scores.json

    def usual_aim(self) -> Aim:
        own = self.settings.distill
        return Aim(gold=1 - own.soft_share, soft=own.soft_share, temperature=own.temperature)

    def once(self, name: str, make: Callable[[], Slim]) -> Slim:
        """It is read back even the first time, so that a second try goes on from just the same."""
        if not (self.folder / name).exists():
            transformers.set_seed(self.settings.finetune.seed)
            make().save_pretrained(unfinished := self.folder / f"{name}.unfinished")
            unfinished.rename(self.folder / name)
        return class_of(self.start.config).from_pretrained(self.folder / name).to(DEVICE)

    def as_teacher(self, name: str, model: Slim) -> Teacher:
        return Teacher(model, self.tokenizer, hub.identity(str(self.folder / name)), self.folder / "said")

    def taught(self, name: str, first: Callable[[], Slim], teachers: list[Teacher], aim: Aim) -> Slim:
        """The model that `first` gives, after the general phase if there is text for one, and after the task."""

        def phase(name: str, student: Slim, examples: list[Example], aim: Aim, epochs: float) -> Slim:
            log.info("%s: %s parameters, on %s examples", name, f"{size_of(student):,}", f"{len(examples):,}")
            # A model that was cut has much to learn again, whatever its width.
            rate = max(
                fitting.learning_rate(student.config, self.kind),
                min(5e-5 * (_BASE_SIZE / size_of(student)) ** 0.5, 5e-4),
            )
            if student.config.hidden_size == self.teacher.model.config.hidden_size and self.start is self.teacher.model:
                student.bert.embeddings["word_embeddings"].requires_grad_(False)  # the teacher has tuned them
            own = self.settings.finetune
            own = own.model_copy(update={"epochs": epochs, "learning_rate": own.learning_rate or rate})
            features, checkpoints = (
                self._features(student, examples, teachers, aim),
                self.folder / f"{name}.checkpoints",
            )
            fitting.fit(
                Lesson(student, aim),
                features,
                self.kind,
                self.settings.model_copy(update={"finetune": own}),
                checkpoints,
                name,
            )
            return student

        def start() -> Slim:
            if not self.general:
                return first()
            unlabelled = replace(aim, gold=0, soft=aim.soft + aim.gold)
            return self.once(f"{name}-general", lambda: phase(f"{name}-general", first(), self.general, unlabelled, 1))

        model = self.once(name, lambda: phase(name, start(), self.train, aim, self.settings.finetune.epochs or _EPOCHS))
        for done in (name, f"{name}-general"):
            delete(self.folder / f"{done}.checkpoints")
        return model

    def _features(self, student: Slim, examples: list[Example], teachers: list[Teacher], aim: Aim) -> list[Feature]:
        """States and maps are the first teacher's."""

        def features_for(tokenizer: Any) -> list[Feature]:
            kind, is_labelled = KINDS[self.kind], examples[0].gold is not None
            return (
                kind.features(examples, tokenizer, student.config)
                if is_labelled
                else kind.inputs_of(examples, tokenizer)
            )

        wanted: dict[str, Wanted] = {"states": STATES} if aim.states else {}
        if aim.maps:
            widths = student.config.widths
            heads = {own for own, _ in (*widths, *teachers[0].model.config.widths)}
            wanted["maps"] = "maps", len(widths), 1 if len(heads) > 1 else widths[0][0]
        features = features_for(self.tokenizer)
        if not aim.soft and not wanted:
            return features
        theirs = features if teachers[0].tokenizer is self.tokenizer else features_for(teachers[0].tokenizer)
        first, *others = teachers[0].says(theirs, LOGITS, *wanted.values())
        soft = map(np.stack, zip(first, *(one.says(features, LOGITS)[0] for one in teachers[1:]), strict=True))
        names = "soft", *wanted
        return [f | dict(zip(names, own, strict=True)) for f, *own in zip(features, soft, *others, strict=True)]

    def metrics(self, model: Any, tokenizer: Any, examples: list[Example], ask: Ask = logits) -> dict[str, float]:
        return metrics_of(self.kind, examples, KINDS[self.kind].predict(model, tokenizer, examples, ask))

    def score(self, model: Slim) -> float:
        """On the held-out examples."""
        return self.metrics(model, self.tokenizer, self.held_out)[KINDS[self.kind].METRIC]
