"""What every method has to work with: the teacher, the examples, and a folder in which each finished model is kept."""

import random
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
from training.distillation import pruning
from training.distillation.lesson import Aim, Lesson
from training.distillation.slim import Slim, size_of
from training.distillation.teacher import LOGITS, STATES, Teacher, Wanted
from training.finetuning import fitting
from training.finetuning.batches import outputs, padded
from training.finetuning.kinds import classifying

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_EPOCHS, _BASE_SIZE = 4, 85_000_000  # the latter is BERT-base's
_RANKED_ON, _RANKED_AT_ONCE = 512, 8  # examples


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
        return Slim.from_pretrained(self.folder / name).to(DEVICE)

    def as_teacher(self, name: str, model: Slim) -> Teacher:
        return Teacher(model, self.tokenizer, hub.identity(str(self.folder / name)), self.folder / "said")

    def ranked(self, name: str, model: Slim) -> Slim:
        def rank() -> Slim:
            sample = random.Random(0).sample(self.train, min(_RANKED_ON, len(self.train)))
            features = sorted(
                classifying.features(sample, self.tokenizer, model.config), key=lambda f: len(f["input_ids"])
            )
            groups = (features[at : at + _RANKED_AT_ONCE] for at in range(0, len(features), _RANKED_AT_ONCE))
            log.info("%s: ranking heads and neurons on %d examples", name, len(features))
            return pruning.ranked(
                model, pruning.importance(model, (padded(g, model.config.pad_token_id) for g in groups))
            )

        return self.once(name, rank)

    def taught(self, name: str, first: Callable[[], Slim], teachers: list[Teacher], aim: Aim) -> Slim:
        """The model that `first` gives, after the general phase if there is text for one, and after the task."""

        def phase(name: str, student: Slim, examples: list[Example], aim: Aim, epochs: float) -> Slim:
            log.info("%s: %s parameters, on %s examples", name, f"{size_of(student):,}", f"{len(examples):,}")
            # A model that was cut has much to learn again, whatever its width.
            rate = max(
                fitting.learning_rate(student.config, self.kind),
                min(5e-5 * (_BASE_SIZE / size_of(student)) ** 0.5, 5e-4),
            )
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

    def _features(
        self, student: Slim, examples: list[Example], teachers: list[Teacher], aim: Aim
    ) -> list[dict[str, Any]]:
        """States and maps are the first teacher's."""
        is_labelled, config = examples[0].gold is not None, student.config
        features = (
            classifying.features(examples, self.tokenizer, config)
            if is_labelled
            else classifying.inputs_of(examples, self.tokenizer)
        )
        wanted: dict[str, Wanted] = {"states": STATES} if aim.states else {}
        if aim.maps:
            heads = {own for model in (student, teachers[0].model) for own, _ in model.config.widths}
            wanted["maps"] = "maps", len(config.widths), 1 if len(heads) > 1 else config.widths[0][0]
        if not aim.soft and not wanted:
            return features
        logits, *others = teachers[0].says(examples, LOGITS, *wanted.values())
        soft = np.stack([logits, *(teacher.says(examples, LOGITS)[0] for teacher in teachers[1:])], 1)
        names = "soft", *wanted
        return [f | dict(zip(names, own, strict=True)) for f, *own in zip(features, soft, *others, strict=True)]

    def score(self, model: Slim) -> float:
        """Its accuracy on the held-out examples."""
        rows = outputs(
            model.to(DEVICE), classifying.inputs_of(self.held_out, self.tokenizer), lambda b: model(**b).logits
        )
        return scores_of(self.held_out, np.stack(rows), model.config.id2label)[classifying.METRIC]


def scores_of(examples: list[Example], logits: np.ndarray, labels: dict[int, str]) -> dict[str, float]:
    found = classifying.scores(examples, [{"label": labels[index]} for index in logits.argmax(1).tolist()])
    return {name: round(float(value), 6) for name, value in found.items()}
