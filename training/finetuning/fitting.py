"""Runs transformers' Trainer, with rates and lengths that suit the model's width and the task's size."""

import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments
from transformers.trainer_pt_utils import get_length_grouped_indices

from pipeline.errors import UsageError, WenmaiError
from pipeline.progress import bar, log
from pipeline.settings.sections import Settings
from pipeline.tasks.example import ONE_LABEL, Kind
from training.finetuning.batches import Feature, padded

_BASE_RATE, _BASE_WIDTH, _HIGHEST_RATE = 5e-5, 768, 2e-3
_FEWEST_STEPS, _MOST_EPOCHS = 600, 10
_TOKENS_A_PASS = {False: 4096, True: 16384}  # without and with a GPU. A BERT-base then needs 6 GB of memory, or 12


def learning_rate(config: Any, kind: Kind) -> float:
    """BERT-base's, and more for a narrower model. T5's weights are larger, and take six times as much.

    One label for a whole text gives a noisier gradient than one for each token, and bears less.
    """
    rate = _BASE_RATE * (_BASE_WIDTH / config.hidden_size) ** (1.5 if kind in ONE_LABEL else 2)
    return min(rate * (6 if "t5" in config.model_type else 1), _HIGHEST_RATE)


def steps_for(features: int, kind: Kind, settings: Settings) -> int:
    each = math.ceil(features / settings.finetune.batch)
    least = 2 if kind in ONE_LABEL else 3
    epochs = settings.finetune.epochs or min(max(least, math.ceil(_FEWEST_STEPS / each)), _MOST_EPOCHS)
    return settings.train.steps or math.ceil(epochs * each)


def fit(
    model: Any, features: list[Feature], kind: Kind, settings: Settings, folder: Path, label: str = "finetune"
) -> dict[str, Any]:
    """Goes on from the checkpoint in `folder`, if there is one. Returns what it trained with."""
    wanted, on_gpu = settings.finetune, torch.cuda.is_available()
    if wanted.tower_only:
        if not hasattr(getattr(model, "base_model", None), "backbone"):
            raise UsageError("finetune.tower_only needs a model with a backbone and towers, as ERNIE 3.0 is.")
        model.base_model.backbone.requires_grad_(False)
    longest = max(len(feature["input_ids"]) for feature in features)
    most = settings.train.micro_batch or max(1, _TOKENS_A_PASS[on_gpu] // longest)
    share = max(1, wanted.batch // max(torch.cuda.device_count(), 1))
    at_once = max(size for size in range(1, min(most, share) + 1) if share % size == 0)
    steps, rate = steps_for(len(features), kind, settings), wanted.learning_rate or learning_rate(model.config, kind)
    arguments = TrainingArguments(
        str(folder),
        per_device_train_batch_size=at_once,
        gradient_accumulation_steps=share // at_once,
        max_steps=steps,
        learning_rate=rate,
        warmup_steps=steps // 10,
        weight_decay=0.01,
        bf16=settings.train.is_bf16(on_gpu),
        use_cpu=not on_gpu,
        seed=wanted.seed,
        train_sampling_strategy="sequential",
        remove_unused_columns=False,
        dataloader_pin_memory=on_gpu,
        logging_steps=10,
        logging_nan_inf_filter=False,
        save_strategy="no",
        save_total_limit=1,
        disable_tqdm=True,
        report_to=[],
    )
    # The Trainer writes a checkpoint's state last.
    whole = [state.parent for state in folder.glob("checkpoint-*/trainer_state.json") if state.stat().st_size]
    last = max(whole, key=lambda path: int(path.name.partition("-")[2]), default=None)
    if last:
        log.info("%s: going on from step %s", label, last.name.partition("-")[2])
    with bar(label, steps) as update:
        trainer = Trainer(
            model,
            arguments,
            partial(padded, pad=model.config.pad_token_id),
            in_order(features, steps, wanted.batch, wanted.seed),
            callbacks=[_Watch(update, settings.train.checkpoint_minutes)],
        )
        trainer.model_accepts_loss_kwargs = False  # many heads take the count of labels, and do not use it
        trainer.remove_callback(PrinterCallback)
        trainer.train(last and str(last))
    return {"steps": steps, "batch": wanted.batch, "learning_rate": rate}


def in_order(features: list[Feature], steps: int, batch: int, seed: int) -> list[Feature]:
    """Of all passes, with like lengths together. The Trainer's own such order changes when it resumes."""
    lengths, generator = [len(feature["input_ids"]) for feature in features], torch.Generator().manual_seed(seed)
    passes = range(math.ceil(steps * batch / len(features)))
    return [features[i] for _ in passes for i in get_length_grouped_indices(lengths, batch, generator=generator)]


class _Watch(TrainerCallback):
    """Shows the progress, and has a checkpoint made now and then."""

    def __init__(self, update: Callable[..., None], minutes: float) -> None:
        self._update, self._seconds = update, 60 * minutes
        self._saved, self._note = time.monotonic(), ""

    def on_step_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        self._update(state.global_step, self._note)
        if time.monotonic() - self._saved >= self._seconds and state.global_step < state.max_steps:
            control.should_save, self._saved = True, time.monotonic()

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **others: Any) -> None:
        loss = logs.get("loss", logs.get("train_loss", 0))
        if not math.isfinite(loss):
            raise WenmaiError(f"The loss is {loss} at step {state.global_step}. Lower finetune.learning_rate.")
        self._note = f"loss {loss:.3f}"
