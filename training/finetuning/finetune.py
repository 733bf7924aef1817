"""Fine-tunes one model on one task, into a folder: `hf/`, `predictions.jsonl` and, last, `scores.json`."""

import time
from pathlib import Path
from typing import Any

import orjson
import transformers

from pipeline.errors import UsageError
from pipeline.hub import identity, located
from pipeline.progress import log
from pipeline.settings.sections import Settings
from pipeline.tasks.example import Example, Kind
from pipeline.tasks.reading import Task, sample
from pipeline.workspace.storage import fingerprint
from training.export import classes
from training.finetuning import models
from training.finetuning.batches import IGNORED
from training.finetuning.fitting import fit
from training.finetuning.kinds import KINDS, generating, metrics_of
from training.finetuning.results import result_in

_OFTEN = 0.05


def check(name: str, kinds: list[Kind]) -> None:
    with located(name) as source:
        for kind in kinds:
            models.check_fit(name, models.load_config(source), kind)


def finetune(name: str, task: Task, out: Path, settings: Settings) -> dict[str, Any]:
    """Returns the scores. A result that is there already stands, and one that was cut short is resumed."""
    with located(name) as source:
        models.check_fit(name, models.load_config(source), task.kind)
        key = fingerprint(
            identity(source), task.train, task.scored, settings.finetune.model_dump(), settings.train.steps
        )
        return result_in(
            out, key, lambda *folders: {"model": name} | _train_and_score(source, task, settings, *folders)
        )


def _train_and_score(source: str, task: Task, settings: Settings, work: Path, out: Path) -> dict[str, Any]:
    started, kind, wanted = time.monotonic(), KINDS[task.kind], settings.finetune
    train = sample(task.train, wanted.examples)
    transformers.set_seed(wanted.seed)
    model, tokenizer = models.with_head(source, task.kind, kind.labels(task.train), wanted.length, wanted.untrained)
    features = kind.features(train, tokenizer, model.config)
    if not features:
        raise UsageError(f"No answer of the task {task.name} is in its passage, so there is nothing to train on.")
    _warn(task, train, tokenizer)
    if task.kind == "generation":
        longest = max(sum(label != IGNORED for label in feature["labels"]) for feature in features)
        model.generation_config.update(max_new_tokens=longest, eos_token_id=generating.end_of(tokenizer))
    trained = fit(model, features, task.kind, settings, work)
    predictions = kind.predict(model, tokenizer, task.scored)
    metrics = metrics_of(task.kind, task.scored, predictions)

    classes.save(model, out / "hf")
    tokenizer.save_pretrained(out / "hf")
    with (out / "predictions.jsonl").open("wb") as file:
        for example, prediction in zip(task.scored, predictions, strict=True):
            row = example._asdict() | {"prediction": prediction}
            file.write(orjson.dumps(row, default=lambda part: part._asdict(), option=orjson.OPT_APPEND_NEWLINE))
    return {
        "task": task.name,
        "kind": task.kind,
        "split": task.split,
        "metric": kind.METRIC,
        "score": metrics[kind.METRIC],
        "metrics": metrics,
        "parameters": model.num_parameters(),
        "examples": {"train": len(train), "scored": len(task.scored), "in_both": task.overlap()},
        "training": trained | {"seed": wanted.seed, "seconds": round(time.monotonic() - started, 1)},
    }


def _warn(task: Task, train: list[Example], tokenizer: Any) -> None:
    """Of what makes a score mean less than it seems to."""
    if (both := task.overlap()) > _OFTEN * len(task.scored):
        log.warning("%d of the %d examples of `%s` are also in `train`", both, len(task.scored), task.split)
    sample = tokenizer([e.text + (e.second or "") for e in train[:1000]], add_special_tokens=False, verbose=False)
    ids = [token for text in sample["input_ids"] for token in text]
    if (unknown := ids.count(tokenizer.unk_token_id)) > 2 * _OFTEN * len(ids):
        log.warning(
            "%d%% of the task's tokens are unknown to this model. Is it one for Chinese?", 100 * unknown / len(ids)
        )
