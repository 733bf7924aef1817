"""Which language a text in Han characters is, by fastText."""

from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.errors import UsageError
from pipeline.job import Job
from pipeline.text import views
from pipeline.text.chars import Chars, to_string, windows
from pipeline.workspace import models
from pipeline.workspace.storage import checksum, copy

CHINESE = {"__label__zh-Hans", "__label__zh-Hant", "__label__zh", "__label__wuu", "__label__yue"}
MOJIBAKE = "__label__mojibake"
FILE = "language.ftz"


def check(job: Job) -> None:
    path = job.settings.filter.language_model
    try:
        labels = set(load(path).labels) if path else CHINESE
    except ValueError as error:
        raise UsageError(f"filter.language_model is not a fastText model: {error}") from None
    if not labels & CHINESE:
        raise UsageError(f"{path} has no label for Chinese, such as __label__zh.")


def stored(job: Job) -> models.Model | None:
    """The user's own model, copied into the workspace, where executors can see it."""
    path = job.settings.filter.language_model

    def build(folder: Path) -> dict[str, Any]:
        copy(Path(path), folder / FILE)
        return {"copied_from": path}

    return models.store(job.workspace.model(checksum(Path(path))[:16]), build, model="language") if path else None


@cache
def load(path: str = "") -> Any:
    import fasttext

    with resources.as_file(resources.files(__package__) / FILE) as shipped:
        return fasttext.load_model(path or str(shipped))


def excerpts(texts: pa.ChunkedArray | list[str]) -> list[str]:
    """What the model reads, in fitting too: a few windows, without the ASCII that code and names bring."""
    documents = Chars.of(texts, views.beyond_ascii()).documents()
    return [to_string(np.concatenate(windows(codes, 4, 48)) if len(codes) > 192 else codes) for codes in documents]


def identify(texts: pa.ChunkedArray | list[str], path: str = "") -> tuple[np.ndarray, np.ndarray]:
    """The probabilities of Chinese, in either script, and of mojibake."""
    chinese, mojibake = np.zeros((2, len(texts)))
    for row, (labels, chances) in enumerate(zip(*load(path).predict(excerpts(texts), k=4), strict=True)):
        for label, chance in zip(labels, chances, strict=True):
            chinese[row] += chance * (label in CHINESE)
            mojibake[row] += chance * (label == MOJIBAKE)
    return chinese.clip(max=1), mojibake.clip(max=1)
