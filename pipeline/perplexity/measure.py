"""A document's perplexities: KenLM's of all of them, and the GPT's of those that KenLM leaves in doubt."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from pipeline.job import Job
from pipeline.perplexity import genre, gpt, ngram
from pipeline.perplexity.sampling import Calibration, draws
from pipeline.settings.sections import Perplexity
from pipeline.text import views
from pipeline.text.chars import Chars, windows
from pipeline.workspace import models

SCHEMA = pa.schema(dict.fromkeys(("kenlm_perplexity", "genre_allowance", "gpt_perplexity"), pa.float64()))


@dataclass(frozen=True)
class Scorer:
    """Holds only manifests, so that it can be sent to a task. A worker loads a model when it first needs it."""

    kenlm: models.Model
    gpt: models.Model
    settings: Perplexity

    @classmethod
    def of(cls, job: Job) -> Scorer:
        return cls(models.require(job, "kenlm"), models.require(job, "gpt"), job.settings.perplexity)

    def __call__(
        self, documents: pa.Table, norms: genre.Norms, calibration: Calibration | None, gpu: int = 0
    ) -> dict[str, np.ndarray]:
        """With no calibration, everything is in doubt."""
        folded, kenlm = Chars.of(documents["text"], views.folded()), self.kenlm.local() / ngram.FILE
        scores = {
            "kenlm_perplexity": np.exp(ngram.losses(folded, kenlm) / np.maximum(folded.lengths, 1)).round(1),
            "genre_allowance": norms.allowance(folded).round(2) ** self.settings.allow_for_genre,
            "gpt_perplexity": np.full(len(documents), np.nan),
        }
        doubt = np.ones(len(documents), bool)
        if calibration:
            doubt = calibration.in_doubt(scores, draws(documents["digest"].to_numpy(), self.settings), self.settings)
        if doubt.any():
            chosen = [codes for codes, wanted in zip(folded.documents(), doubt, strict=True) if wanted]
            scores["gpt_perplexity"][doubt] = scores["kenlm_perplexity"][doubt] * self._ratio(chosen, kenlm, gpu)
        return scores | {"gpt_perplexity": scores["gpt_perplexity"].round(1)}

    def _ratio(self, texts: list[np.ndarray], kenlm: Path, gpu: int) -> np.ndarray:
        """Of the GPT's perplexity to KenLM's, on the same windows.

        Times KenLM's on the whole text, it gives the GPT's without the luck of which windows were drawn.
        """
        found = [windows(codes, self.settings.windows, self.settings.window) for codes in texts]
        pieces = Chars.joined([piece for document in found for piece in document])
        owner = np.repeat(np.arange(len(found)), [len(document) for document in found])
        model = gpt.load(self.gpt.local() / "hf", self.settings.precision, gpu)
        excess = model.losses(list(pieces.strings())) - ngram.losses(pieces, kenlm)
        return np.exp(np.bincount(owner, excess) / np.maximum(np.bincount(owner, pieces.lengths), 1))
