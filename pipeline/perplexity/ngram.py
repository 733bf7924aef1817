"""The kenlm stage, and scoring with its model. A word of the model is one character of the folded view."""

import shlex
import shutil
import sys
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from pipeline import reference
from pipeline.errors import UsageError
from pipeline.job import Job
from pipeline.perplexity.arpa import Arpa
from pipeline.perplexity.kneser_ney import write_arpa
from pipeline.readers.kinds import DAMAGED, kind_of, unpacked
from pipeline.text import views
from pipeline.text.chars import Chars
from pipeline.workspace import models
from pipeline.workspace.storage import checksum

FILE = "model.kenlm"  # ARPA or binary
_BINARY_START = b"mmap lm "


def check(job: Job) -> None:
    path = job.settings.kenlm.model
    if path and not models.pinned(job, "kenlm"):
        if not Path(path).is_file():
            raise UsageError(f"kenlm.model: there is no file {path}.")
        _, compression = kind_of(path)
        try:
            with TemporaryDirectory() as scratch:
                load(_unpack(path, Path(scratch)) if compression else Path(path))
        except (OSError, ValueError, *DAMAGED) as error:
            raise UsageError(f"kenlm.model: {path} is no ARPA or binary model: {error}.") from None


def run(job: Job) -> str | None:
    if models.pinned(job, "kenlm"):
        return None
    settings = job.settings.kenlm

    def build(folder: Path) -> dict[str, Any]:
        if settings.model:
            _unpack(settings.model, folder)
            return {"copied_from": settings.model}
        texts = Chars.of(reference.load(job, "train")["text"], views.folded())
        return {"ngrams": write_arpa(texts, settings.order, folder / FILE)}

    return models.fit(job, "kenlm", settings.model and checksum(Path(settings.model)), build)


def _unpack(model: str, folder: Path) -> Path:
    with unpacked(model) as source, (folder / FILE).open("wb") as target:
        shutil.copyfileobj(source, target)
    return folder / FILE


@lru_cache(maxsize=1)
def load(path: Path) -> Arpa | Binary:
    with path.open("rb") as file:
        return Binary(path) if file.read(len(_BINARY_START)) == _BINARY_START else Arpa.read(path)


def losses(folded: Chars, path: Path) -> np.ndarray:
    """The negative log probability of each text."""
    return -np.log(10) * load(path).scores(folded)


class Binary:
    """Any model that KenLM's own package can load."""

    def __init__(self, path: Path) -> None:
        try:
            import kenlm
        except ModuleNotFoundError:
            raise UsageError(
                "kenlm.model is a binary model, which needs KenLM's package. Give its ARPA file, or run "
                f"this in Wenmai's checkout: bash infra/kenlm.sh {shlex.quote(sys.executable)}"
            ) from None
        self._model = kenlm.Model(str(path))

    def scores(self, texts: Chars) -> np.ndarray:
        return np.array([self._model.score(" ".join(text), bos=True, eos=False) for text in texts.strings()])
