"""Records, as the contract defines them: a document with its verdict and scores."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.verdicts import KEPT, REASONS, Verdicts

COLUMNS = ["id", "url", "title", "text"]
_COUNTS = ("characters", "lines_cut", "characters_left", "cluster_size")


def records(documents: pa.Table, rows: np.ndarray, verdicts: Verdicts) -> Iterator[dict[str, Any]]:
    """`rows` are the documents' places in `verdicts`."""
    reasons = verdicts.reason[rows].tolist()
    survivors = verdicts.note("duplicate_of", rows)
    scores = {name: values[rows].round(4).tolist() for name, values in verdicts.scores.items()}
    for i, document in enumerate(documents.select(COLUMNS).to_pylist()):
        measured = {name: values[i] for name, values in scores.items() if not math.isnan(values[i])}
        measured |= {name: int(measured[name]) for name in _COUNTS if name in measured}
        reason = None if reasons[i] == KEPT else REASONS[reasons[i]]
        yield document | {
            "kept": reason is None,
            "reason": reason,
            "duplicate_of": survivors[i] if reason == "duplicate" else None,
            "scores": measured,
        }
