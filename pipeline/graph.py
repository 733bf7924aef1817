"""The stage graph, and the one function that runs a stage for the command line and for Airflow."""

import time
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pkgutil import resolve_name
from typing import Literal

from pipeline.extras import require
from pipeline.job import Job
from pipeline.progress import log
from pipeline.workspace.lock import locked


@dataclass(frozen=True)
class Stage:
    """`entry(job)` does what is left of the stage and returns a phrase on what it did, or None if nothing was left.

    `check(job)` raises if the stage is bound to fail. Both are names, so that nothing heavy is imported early.
    """

    name: str
    needs: tuple[str, ...]
    settings: str | None  # its section of the settings
    entry: str
    about: str
    check: str | None = None
    makes: Literal["corpus", "model", "run"] = "corpus"
    version: int = 1  # raise it when a change to the code changes the stage's output


# fmt: off
GRAPH = (
    Stage("fetch", (), "fetch", "pipeline.fetch.plan:run",
          "Store the settings, and plan a batch from the files that are new.", "pipeline.fetch.checks:check_input"),
    Stage("extract", ("fetch",), "extract", "spark_jobs.extract:run",
          "Decode each record, take its main text and mask personal data.", "spark_jobs.session:check_java"),
    Stage("filter", ("extract",), "filter", "spark_jobs.filter:run",
          "Measure language, length, repetition and spam terms.", "pipeline.filter.measure:check"),
    Stage("trim", ("filter",), "trim", "spark_jobs.trim:run",
          "Cut lines that recur across many different documents."),
    Stage("dedup", ("trim",), "dedup", "spark_jobs.dedup:run",
          "Find exact and near duplicates, within each batch and against earlier ones."),
    Stage("decontaminate", ("dedup",), "decontaminate", "spark_jobs.decontaminate:run",
          "Find documents that hold evaluation examples.", "pipeline.decontaminate.examples:check"),
    Stage("takedown", ("decontaminate",), None, "spark_jobs.takedown:run",
          "Find what `wenmai remove` has named, and its copies. Erase those that are to be purged."),
    # Fitting waits for dedup, so that an input with nothing in it fails before the slow stages.
    Stage("reference", ("takedown",), "reference", "spark_jobs.reference:run",
          "Sample the reference text.", "pipeline.fetch.checks:check_reference", "model"),
    Stage("kenlm", ("reference",), "kenlm", "pipeline.perplexity.ngram:run",
          "Fit the n-gram model.", "pipeline.perplexity.ngram:check", "model"),
    Stage("gpt", ("reference",), "gpt", "training.scorer:run",
          "Train the small GPT, or store the model named.", "pipeline.perplexity.pretrained:check", "model"),
    Stage("calibration", ("reference", "kenlm", "gpt"), "perplexity", "spark_jobs.calibration:run",
          "Score held-out reference text, to learn which perplexities are normal.", makes="model"),
    Stage("perplexity", ("takedown", "calibration"), "perplexity", "spark_jobs.perplexity:run",
          "Score documents with KenLM, and with the GPT where that leaves doubt."),
    Stage("classifier", ("takedown", "reference"), "classifier", "spark_jobs.classifier:run",
          "Self-train the quality classifier.", "pipeline.quality.own_labels:check", "model"),
    Stage("quality", ("perplexity", "classifier"), "quality", "spark_jobs.quality:run",
          "Score documents with the classifier."),
    Stage("release", ("quality",), None, "spark_jobs.release:run",
          "Write the kept documents, a manifest and a report."),
    Stage("tokenizer", ("release",), "tokenizer", "spark_jobs.tokenizer:run",
          "Choose the vocabulary.", makes="model"),
    Stage("tokenize", ("tokenizer",), "tokenize", "spark_jobs.tokenize:run",
          "Write Megatron shards."),
    Stage("pin", ("tokenize",), "train", "training.pretrain:pin",
          "Pin a new run to its release, recipe and tokenizer.", "training.pretrain:check", "run"),
    Stage("annotate", ("pin",), "annotate", "spark_jobs.annotate:run",
          "Tag a share of the release, if the recipe needs that.", makes="run"),
    Stage("pretrain_1", ("annotate",), "train", "training.pretrain:first_stage",
          "Train the shallow model.", makes="run"),
    Stage("pretrain_2", ("pretrain_1",), "train", "training.pretrain:second_stage",
          "Stack its layers, and train on.", makes="run"),
    Stage("pretrain_3", ("pretrain_2",), "train", "training.pretrain:remaining_stages",
          "Stack to the full depth, and train to the end.", makes="run"),
    Stage("pretrain", ("annotate",), "train", "training.pretrain:remaining_stages",
          "Train all the stacking stages in one start.", makes="run"),
    Stage("export", ("pretrain_3",), None, "training.pretrain:export",
          "Write the model for transformers.", makes="run"),
)
# fmt: on

STAGES = {stage.name: stage for stage in GRAPH}
SURVEY = "spark_jobs.takedown:survey"  # no stage, but what `remove --purge` shows before it asks
JAVA, PROBE = "spark_jobs.session:check_java", "spark_jobs.probe:probe"  # for `doctor`
PREPARE_SPARK, SUBMITTED = "spark_jobs.session:prepare", "spark_jobs.submitted"  # for Airflow's spark-submit
SIZING, JOIN = "training.dry_run:tables", "training.node:join"  # for `pretrain --dry-run`, and `join`
FINETUNE, CHECK_FINETUNING = "training.finetuning.finetune:finetune", "training.finetuning.finetune:check"
PREDICT = "training.finetuning.predict:predict"
DISTILL, RANK = "training.distillation.distill:distill", "training.distillation.ranking:rank"


def stages_until(last: str) -> list[Stage]:
    """`last` and all that it needs, in the order to run them."""
    needs: dict[str, tuple[str, ...]] = {}
    waiting = [last]
    while waiting:
        stage = STAGES[waiting.pop()]
        needs[stage.name] = stage.needs
        waiting.extend(stage.needs)
    return [STAGES[name] for name in TopologicalSorter({n: needs[n] for n in STAGES if n in needs}).static_order()]


CORPUS_STAGES = stages_until("tokenize")
TRAINING_STAGES = [stage for stage in stages_until("export") if stage.makes == "run"]
# Airflow shows each stacking stage as a task. The command line has no reason to start the processes anew for each.
_TRAINING_AT_ONCE = [STAGES[name] for name in ("pin", "annotate", "pretrain", "export")]


def stages_of(job: Job) -> list[Stage]:
    """To a user, dedup includes the stages after it that need no reference text."""
    last = "takedown" if job.until == "dedup" else job.until
    return (stages_until(last) if last else []) + (_TRAINING_AT_ONCE if job.recipe else [])


def check(job: Job) -> None:
    """Refuse a job that cannot succeed, before anything is written."""
    require("train" if job.recipe else "corpus")
    for stage in stages_of(job):
        if stage.check:
            resolve_name(stage.check)(job)


def run_stage(job: Job, name: str) -> float | None:
    """Bring one stage up to date. Returns the seconds that it took, or None if there was nothing to do."""
    stage = STAGES[name]
    trains = stage.makes == "run"
    with locked(job.workspace.run(job.run_name) if trains else job.workspace.root, job.owner):
        started = time.monotonic()
        outcome = resolve_name(stage.entry)(job)
        if outcome is None:
            log.info("%s: nothing to do", name)
            return None
        seconds = time.monotonic() - started
        log.info("%s: %s (%.1f s)", name, outcome, seconds)
        if not trains:
            with job.workspace.amending() as state:
                state.seconds[name] = round(seconds, 1)
    return seconds
