"""Scores held-out reference text, and stores the percentiles that perplexity sampling is measured against."""

from pathlib import Path
from typing import Any

import numpy as np

from pipeline import reference
from pipeline.job import Job
from pipeline.perplexity.measure import Scorer
from pipeline.perplexity.sampling import combined, percentiles
from pipeline.workspace import models
from spark_jobs.tasks import each

_PASSAGES_IN_TASK = 128


def run(job: Job) -> str | None:
    if models.pinned(job, "calibration"):
        return None

    def build(folder: Path) -> dict[str, Any]:
        held_out = reference.load(job, "held_out")
        slices = np.array_split(np.arange(len(held_out)), -(-len(held_out) // _PASSAGES_IN_TASK))
        scored = each(job, "calibration", [held_out.take(rows) for rows in slices], Scorer.of(job))
        kenlm, gpt = (np.concatenate([s[name] for s in scored]) for name in ("kenlm_perplexity", "gpt_perplexity"))
        return {
            "median_kenlm": float(np.median(kenlm)),
            "median_gpt": float(np.median(gpt)),
            "percentiles": percentiles(combined(kenlm, gpt), held_out["source"].to_numpy()),
        }

    return models.fit(job, "calibration", None, build)
