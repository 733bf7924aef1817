"""Both perplexities of a document."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pipeline.job import Job
from pipeline.perplexity import gpt, ngram
from pipeline.text import views
from pipeline.text.chars import Chars
from pipeline.workspace import models

SCHEMA = pa.schema({"kenlm_perplexity": pa.float64(), "gpt_perplexity": pa.float64()})


@dataclass(frozen=True)
class Scorer:
    """Holds only manifests, so that it can be sent to a task. Each worker loads the models once."""

    kenlm: models.Model
    gpt: models.Model
    windows: int

    @classmethod
    def of(cls, job: Job) -> "Scorer":
        return cls(models.require(job, "kenlm"), models.require(job, "gpt"), job.settings.perplexity.windows)

    def __call__(self, documents: pa.Table) -> dict[str, np.ndarray]:
        folded = Chars.of(documents["text"], views.folded())
        return {
            "kenlm_perplexity": ngram.perplexity(folded, self.kenlm.local() / ngram.FILE).round(1),
            "gpt_perplexity": gpt.perplexity(folded, self.gpt.local() / "hf", self.windows).round(1),
        }
