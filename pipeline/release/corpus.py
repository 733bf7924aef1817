"""A part's kept documents, as a Parquet file that releases share for as long as it is unchanged."""

from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from pipeline.graph import STAGES
from pipeline.workspace.outputs import Output
from pipeline.workspace.parts import Part
from pipeline.workspace.storage import fingerprint

_TEXTS = ["id", "url", "title", "text"]
_SCORES = ["perplexity", "quality"]
SCHEMA = pa.schema(dict.fromkeys(_TEXTS, pa.string()) | dict.fromkeys(_SCORES, pa.float64()))


def kept_digest(kept: np.ndarray) -> str:
    return xxhash.xxh3_128_hexdigest(np.packbits(kept).tobytes())


def write_part(part: Part) -> tuple[Output, dict[str, Any]]:
    """Returns the file, and the part's counts."""
    verdicts = part.verdicts("quality")
    measured = [part.outputs[step].fingerprint for step in ("extract", *_SCORES)]
    name = fingerprint(STAGES["release"].version, measured, kept_digest(verdicts.kept))
    output = Output(part.outputs["extract"].folder.with_name("release"), part.number, name)
    if not output.done():
        tables = (
            pa.table([*table.columns, *(verdicts.scores[score][rows] for score in _SCORES)], schema=SCHEMA)
            for rows, table in part.documents(verdicts.kept, _TEXTS)
        )
        output.write(SCHEMA, tables)
        output.commit()
    counts = {"records": len(verdicts.reason), "kept_after": verdicts.kept_after, "dropped": verdicts.counts()}
    return output, counts
