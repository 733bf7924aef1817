"""Pre-training and fine-tuning of a BERT, beside transformers' usual scripts.

    python -m benchmarks.encoders.peer REFERENCE --task TASK [--model MODEL]

Each side has a process of its own and one thread, and the same examples in a step, in a pass and in all. On a GPU
the first steps are not timed.
"""

import os
import random
import resource
import tempfile
import time
from functools import partial
from pathlib import Path

import torch
import transformers

from benchmarks.pretraining.runs import GPU, amended, arguments, layout_of, one_a_core, texts_of
from pipeline.settings.sections import Settings
from pipeline.tasks.reading import read_task
from training.encoders.planning import write_inputs
from training.encoders.starting import Pretrained
from training.order import Order
from training.run import Plan, Run

LENGTH = 512
BATCH, WARM_UP, STEPS, PAIRS = (256, 2, 12, 6400) if GPU else (2, 0, 2, 160)


def timed(work, *more) -> tuple[float, float]:
    """Seconds, and peak gigabytes."""
    started = time.monotonic()
    work(*more)
    if GPU:
        torch.cuda.synchronize()
    peak = torch.cuda.max_memory_allocated() if GPU else 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.monotonic() - started, peak / 1e9


def stock(model, rows, collate, batch: int, at_once: int, builders: int = 0) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as scratch:
        given = transformers.TrainingArguments(
            scratch,
            per_device_train_batch_size=at_once,
            gradient_accumulation_steps=batch // at_once,
            num_train_epochs=1,
            bf16=GPU,
            dataloader_num_workers=builders,
            save_strategy="no",
            disable_tqdm=True,
            report_to=[],
        )
        if WARM_UP:
            transformers.Trainer(model, given, collate, rows[: WARM_UP * batch]).train()
        return timed(transformers.Trainer(model, given, collate, rows).train)


def stock_pretraining(name: str, reference: Path, run: Run) -> tuple[float, float]:
    tokenizer, layout = transformers.AutoTokenizer.from_pretrained(name), layout_of(run.plan().recipe)
    texts = [text for text in texts_of(reference) if len(text) > 1.3 * LENGTH][: BATCH * STEPS]
    assert len(texts) == BATCH * STEPS
    rows = [tokenizer(text, truncation=True) for text in texts]
    model = transformers.AutoModelForMaskedLM.from_pretrained(name)
    collate = transformers.DataCollatorForLanguageModeling(tokenizer)
    return stock(model, rows, collate, BATCH, layout.micro_batch, layout.builders)


def own_pretraining(run: Run) -> tuple[float, float]:
    from training.processes import joined

    os.environ |= {"RANK": "0", "LOCAL_RANK": "0"}
    layout = layout_of(run.plan().recipe)
    with tempfile.TemporaryDirectory() as scratch, joined(layout, Path(scratch)):
        from training.encoders.data.batches import Batches
        from training.loop import prepare

        trainer = prepare(run, layout, Batches(run, run.plan().recipe, []), 1)
        steps = map(trainer.step, range(WARM_UP + STEPS))
        for _ in range(WARM_UP):
            next(steps)
        return timed(list, steps)


def finetuning(name: str, task: Path, is_stock: bool) -> tuple[float, float]:
    from training.finetuning import fitting, models
    from training.finetuning.kinds import classifying

    train = read_task(task).train
    model, tokenizer = models.with_head(name, "pairs", classifying.labels(train), LENGTH, untrained=False)
    features = classifying.features(train, tokenizer, model.config)
    if is_stock:
        some = random.Random(0).sample(features, PAIRS)
        return stock(model, some, transformers.DataCollatorWithPadding(tokenizer), 32, 32)
    # Batches from all over the real order, so that they are as long and as alike as in a whole run.
    order = fitting.in_order(features, len(features) // 32, 32, 0)
    starts = sorted(range(0, len(features) - 32, 32), key=lambda at: len(order[at]["input_ids"]))
    chosen = [starts[int((n + 0.5) * len(starts) * 32 / PAIRS)] for n in range(PAIRS // 32)]
    fitting.in_order = lambda *_: [one for at in chosen for one in order[at : at + 32]]
    with tempfile.TemporaryDirectory() as scratch:
        if WARM_UP:
            fitting.fit(model, features, "pairs", Settings(train={"steps": WARM_UP}), Path(scratch))
        return timed(fitting.fit, model, features, "pairs", Settings(train={"steps": PAIRS // 32}), Path(scratch))


def main() -> None:
    given = arguments(__doc__, task=None, model="google-bert/bert-base-chinese")
    with tempfile.TemporaryDirectory() as scratch:
        run, start = Run(Path(scratch)), Pretrained(given.model)
        recipe = start.adapt(amended("bert", data={"batch": BATCH}, schedule={"steps": WARM_UP + STEPS}))
        write_inputs(run, recipe, given.shards, start)
        run.pin(Plan(recipe_name="benchmark", recipe=recipe, shards=run.relative(given.shards)))
        os.environ |= Order(run=run.folder, layout=layout_of(recipe), last_stage=1, scratch=run.folder).environment()
        sides = {
            "pre-training, transformers": partial(stock_pretraining, given.model, given.reference, run),
            "pre-training, Wenmai": partial(own_pretraining, run),
            "fine-tuning, transformers": partial(finetuning, given.model, Path(given.task), True),
            "fine-tuning, Wenmai": partial(finetuning, given.model, Path(given.task), False),
        }
        for name, (seconds, peak) in zip(sides, one_a_core(sides.values()), strict=True):
            print(f"| {name} | {seconds:.1f} s | {peak:.2f} GB |")


if __name__ == "__main__":
    main()
