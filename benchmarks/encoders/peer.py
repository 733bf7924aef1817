"""Pre-training and fine-tuning of bert-base-chinese, beside transformers' usual scripts.

    python -m benchmarks.encoders.peer WORKSPACE ../shared/data/tasks/ocnli

Each side has a process of its own and one thread, and is timed in CPU seconds over the same number of examples.
"""

import os
import random
import resource
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.pretraining.runs import one_a_core
from pipeline.job import Job
from pipeline.settings.sections import Settings, Train
from pipeline.tasks.reading import read_task
from pipeline.workspace.layout import Workspace
from training import pretrain
from training.layout import choose_layout
from training.order import Order
from training.run import Run

MODEL, LENGTH, BATCH, STEPS, PAIRS = "google-bert/bert-base-chinese", 512, 2, 2, 160
RECIPE = f'base = "bert"\n[data]\nbatch = {BATCH}\n[schedule]\nsteps = {STEPS}\n'


def timed(work) -> tuple[float, float]:
    started = time.process_time()
    work()
    return time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def stock(model, rows, collate, batch: int):
    from transformers import Trainer, TrainingArguments

    with tempfile.TemporaryDirectory() as scratch:
        given = {
            "per_device_train_batch_size": batch,
            "num_train_epochs": 1,
            "save_strategy": "no",
            "disable_tqdm": True,
        }
        return timed(Trainer(model, TrainingArguments(scratch, **given, report_to=[]), collate, rows).train)


def stock_pretraining(workspace: Path):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    texts = pq.read_table(workspace / "releases/1/corpus", columns=["text"])["text"].to_pylist()
    rows = [tokenizer(text, truncation=True) for text in texts if len(text) > 2 * LENGTH][: BATCH * STEPS]
    model = transformers.AutoModelForMaskedLM.from_pretrained(MODEL)
    return stock(model, rows, transformers.DataCollatorForLanguageModeling(tokenizer), BATCH)


def own_pretraining(run: Run):
    from training.processes import joined

    os.environ |= {"RANK": "0", "LOCAL_RANK": "0"}
    layout = choose_layout(run.plan().recipe, Train(), 0)
    with tempfile.TemporaryDirectory() as scratch, joined(layout, Path(scratch)):
        from training.encoders.data.batches import Batches
        from training.loop import prepare

        trainer = prepare(run, layout, Batches(run, run.plan().recipe, []), 1)
        return timed(lambda: [trainer.step(done) for done in range(STEPS)])


def finetuning(task: Path, is_stock: bool):
    import transformers

    from training.finetuning import fitting, models
    from training.finetuning.kinds import classifying

    train = read_task(task).train
    model, tokenizer = models.with_head(MODEL, "pairs", classifying.labels(train), LENGTH, untrained=False)
    features = classifying.features(train, tokenizer, model.config)
    if is_stock:
        return stock(
            model, random.Random(0).sample(features, PAIRS), transformers.DataCollatorWithPadding(tokenizer), 32
        )
    # A few batches from all over the real order, so that they are as long and as alike as in a whole run.
    order = fitting.in_order(features, len(features) // 32, 32, 0)
    starts = sorted(range(0, len(features) - 32, 32), key=lambda at: len(order[at]["input_ids"]))
    share = len(starts) * 32 // PAIRS
    fitting.in_order = lambda *_: [one for at in starts[share // 2 :: share] for one in order[at : at + 32]]
    with tempfile.TemporaryDirectory() as scratch:
        return timed(
            partial(fitting.fit, model, features, "pairs", Settings(train={"steps": PAIRS // 32}), Path(scratch))
        )


def main(workspace: Path, task: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "peer.toml").write_text(RECIPE)
        pretrain.pin(Job(Workspace.at(str(workspace)), recipe=f"{scratch}/peer.toml", start_from=MODEL))
    run = Run(workspace / "runs/peer")
    layout = choose_layout(run.plan().recipe, Train(), 0)
    os.environ |= Order(run=workspace, layout=layout, last_stage=1, scratch=workspace).environment()
    sides = {
        "pre-training, transformers": partial(stock_pretraining, workspace),
        "pre-training, Wenmai": partial(own_pretraining, run),
        "fine-tuning, transformers": partial(finetuning, task, True),
        "fine-tuning, Wenmai": partial(finetuning, task, False),
    }
    for name, (seconds, peak) in zip(sides, one_a_core(sides.values()), strict=True):
        print(f"| {name} | {seconds:.1f} s | {peak:.2f} GB |")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
