"""Chooses the vocabulary from a sample of the release, and from the reference text, which a small first batch needs."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from pipeline import reference
from pipeline.job import Job
from pipeline.release.manifest import require_current
from pipeline.sampling import sample
from pipeline.text import views
from pipeline.text.chars import Chars
from pipeline.tokens.fitting import fit_tokenizer
from pipeline.workspace import models
from pipeline.workspace.parts import Part, parts_of
from spark_jobs.tasks import merged

_SAMPLE = 10_000_000
_SCHEMA = pa.schema({"digest": pa.uint64(), "text": pa.string()})


def run(job: Job) -> str | None:
    if models.pinned(job, "tokenizer"):
        return None
    parts = parts_of(job)
    release = job.workspace.manifest(require_current(job, parts))

    def build(folder: Path) -> dict[str, Any]:
        kept = merged(job, "tokenizer", parts, _sample, lambda first, second: sample([first, second], _SAMPLE))
        texts = pa.chunked_array(kept["text"].chunks + reference.load(job, "train")["text"].chunks)
        return {"size": fit_tokenizer(Chars.of(texts, views.verbatim()), job.settings.tokenizer.size, folder)}

    return models.fit(job, "tokenizer", release["fingerprint"], build)


def _sample(part: Part) -> pa.Table:
    tables = (table for _, table in part.documents(part.verdicts("quality").kept, _SCHEMA.names))
    return sample(tables, _SAMPLE, _SCHEMA)
