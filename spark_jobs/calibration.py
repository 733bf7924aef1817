"""Scores held-out reference text, and stores what perplexity sampling is measured against."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline import reference
from pipeline.job import Job
from pipeline.perplexity.genre import Norms
from pipeline.perplexity.measure import SCHEMA, Scorer
from pipeline.perplexity.sampling import Calibration
from pipeline.text import views
from pipeline.text.chars import Chars
from pipeline.workspace import models
from spark_jobs.crawl_sample import sample_crawl, sampled_from
from spark_jobs.perplexity import own_gpu
from spark_jobs.tasks import each

_PASSAGES_IN_TASK = 128
_CRAWL_CHARACTERS = 1_000_000


def run(job: Job) -> str | None:
    if models.pinned(job, "calibration"):
        return None
    on_crawl = job.settings.perplexity.calibrate_on == "crawl"

    def build(folder: Path) -> dict[str, Any]:
        norms = Norms.fit(Chars.of(reference.load(job, "train")["text"], views.folded()))
        norms.save(folder)
        texts = sample_crawl(job, "calibration", _CRAWL_CHARACTERS)[0] if on_crawl else reference.load(job, "held_out")
        slices = np.array_split(np.arange(len(texts)), -(-len(texts) // _PASSAGES_IN_TASK))
        scored = each(job, "calibration", [texts.take(rows) for rows in slices], partial(_score, Scorer.of(job), norms))
        scores = {name: np.concatenate([one[name] for one in scored]) for name in SCHEMA.names}
        return asdict(Calibration.fit(scores, np.zeros(len(texts)) if on_crawl else texts["source"].to_numpy()))

    return models.fit(job, "calibration", sampled_from(job) if on_crawl else None, build)


def _score(scorer: Scorer, norms: Norms, texts: pa.Table) -> dict[str, np.ndarray]:
    return scorer(texts, norms, None, own_gpu())
