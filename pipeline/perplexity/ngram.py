"""The kenlm stage, and scoring with its model. A word of the model is one character of the folded view."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import kenlm
import numpy as np

from pipeline import reference
from pipeline.errors import UsageError
from pipeline.job import Job
from pipeline.perplexity.kneser_ney import write_arpa
from pipeline.text import views
from pipeline.text.chars import Chars, to_string
from pipeline.workspace import models
from pipeline.workspace.storage import checksum, copy

FILE = "model.kenlm"  # ARPA or binary: KenLM tells which from the content


def check(job: Job) -> None:
    path = job.settings.kenlm.model
    if path and not models.pinned(job, "kenlm"):
        if not Path(path).is_file():
            raise UsageError(f"kenlm.model: there is no file {path}.")
        try:
            load(Path(path))
        except (OSError, UnicodeDecodeError):  # the second, when KenLM's message quotes a line that is not text
            raise UsageError(f"kenlm.model: {path} is no ARPA or binary model that KenLM can load.") from None


def run(job: Job) -> str | None:
    if models.pinned(job, "kenlm"):
        return None
    settings = job.settings.kenlm

    def build(folder: Path) -> dict[str, Any]:
        if settings.model:
            copy(Path(settings.model), folder / FILE)
            return {"copied_from": settings.model}
        texts = Chars.of(reference.load(job, "train")["text"], views.folded())
        return {"ngrams": write_arpa(texts, settings.order, folder / FILE)}

    return models.fit(job, "kenlm", settings.model and checksum(Path(settings.model)), build)


@lru_cache(maxsize=1)
def load(path: Path) -> kenlm.Model:
    config = kenlm.Config()
    config.show_progress = False
    config.arpa_complain = kenlm.ARPALoadComplain.NONE
    return kenlm.Model(str(path), config)


def losses(folded: Chars, path: Path) -> np.ndarray:
    """The negative log probability of each text."""
    model = load(path)
    spaced = np.full(2 * len(folded.codes), ord(" "), np.uint32)
    spaced[::2] = folded.codes
    texts = map(to_string, Chars(spaced, 2 * folded.offsets).documents())
    return -np.log(10) * np.array([model.score(text, bos=True, eos=False) for text in texts])
