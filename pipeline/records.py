"""Records, as the contract defines them: a document with its verdict and scores."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.verdicts import KEPT, REASONS, Verdicts

COLUMNS = ["id", "url", "title", "text"]


def records(documents: pa.Table, rows: np.ndarray, verdicts: Verdicts) -> Iterator[dict[str, Any]]:
    """`rows` are the documents' places in `verdicts`."""
    reasons = verdicts.reason[rows].tolist()
    survivors = [None] * len(rows) if verdicts.duplicate_of is None else verdicts.duplicate_of.take(rows).to_pylist()
    scores = {name: values[rows].round(4).tolist() for name, values in verdicts.scores.items()}
    for i, document in enumerate(documents.select(COLUMNS).to_pylist()):
        measured = {name: values[i] for name, values in scores.items() if not math.isnan(values[i])}
        if "characters" in measured:
            measured["characters"] = int(measured["characters"])
        yield document | {
            "kept": reasons[i] == KEPT,
            "reason": None if reasons[i] == KEPT else REASONS[reasons[i]],
            "duplicate_of": survivors[i],
            "scores": measured,
        }
