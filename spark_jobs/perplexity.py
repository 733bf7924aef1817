"""Scores the documents that are left after dedup, decontamination and takedowns."""

import os

import numpy as np
import pyarrow as pa

from pipeline.job import Job
from pipeline.perplexity import genre
from pipeline.perplexity.measure import SCHEMA, Scorer
from pipeline.perplexity.sampling import Calibration
from pipeline.scoring import Measure
from pipeline.workspace import models
from pipeline.workspace.parts import Part
from spark_jobs.tasks import score


def run(job: Job) -> str | None:
    model = models.require(job, "calibration")

    def measuring() -> Measure:
        scorer, calibration = Scorer.of(job), Calibration(**model.summary)
        return lambda documents: scorer(documents, genre.load(model.local()), calibration, own_gpu())

    return score(job, "perplexity", "takedown", SCHEMA, measuring, _newly_in_doubt)


def own_gpu() -> int:
    """The one that Spark gave this task. With none given, workers spread over the machine's."""
    from pyspark import TaskContext

    task = TaskContext.get()
    given = task.resources().get("gpu") if task else None
    return int(given.addresses[0]) if given else os.getpid()


def _newly_in_doubt(part: Part, stored: pa.Table) -> np.ndarray:
    assert part.calibration
    scores = {name: stored[name].to_numpy() for name in stored.column_names}
    doubt = part.calibration.in_doubt(scores, part.perplexity_draws(), part.settings.perplexity)
    return doubt & np.isnan(scores["gpt_perplexity"])
