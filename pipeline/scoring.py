"""Stores a step's measurements for a part, row for row, measuring only the rows that have none yet."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.workspace.parts import Part

Measure = Callable[[pa.Table], Mapping[str, Any]]
Lacking = Callable[[Part, pa.Table], np.ndarray]

_READ = ["url", "title", "text", "main_text", "planted", "digest"]


def score_part(part: Part, step: str, after: str, schema: pa.Schema, measure: Measure, lacking: Lacking | None) -> int:
    """Measure the texts that the stage `after` keeps. Returns how many had to be measured.

    `lacking` finds the stored rows that the present settings need more of.
    """
    output = part.outputs[step]
    wanted = part.verdicts(after).kept
    stored = output.read() if output.manifest() else None
    if stored is not None:
        wanted &= stored.column(0).is_null().to_numpy() | (lacking(part, stored) if lacking else False)

    if stored is None or wanted.any():
        if stored is None:
            stored = pa.table([pa.nulls(len(wanted), field.type) for field in schema], schema=schema)
        tables = part.documents(wanted, _READ, trimmed=step != "filter")
        fresh = [pa.table(measure(table), schema=schema) for _, table in tables]
        rows = np.arange(len(wanted))
        rows[wanted] = len(wanted) + np.arange(wanted.sum())
        output.write(schema, [pa.concat_tables([stored, *fresh]).take(rows)])
    output.commit()
    return int(wanted.sum())
