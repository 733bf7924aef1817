"""A part's share of the crawl text that models are fitted on."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.sampling import sample
from pipeline.workspace.parts import Part

SCHEMA = pa.schema({"digest": pa.uint64(), "id": pa.string(), "url": pa.string(), "text": pa.string()})
LONGEST = 2000


def crawl_samples(part: Part, characters: int) -> tuple[pa.Table, pa.Table]:
    """A sample of what the part keeps so far, and one of its pages that are junk by the filter's rules."""
    verdicts = part.verdicts("takedown")
    junk = verdicts.dropped_as("no_main_text", "sensitive") & (verdicts.scores["characters"] > 0)

    def clipped(wanted: np.ndarray) -> Iterator[pa.Table]:
        for _, table in part.documents(wanted, SCHEMA.names, verdicts.trimmed):
            yield table.set_column(3, "text", pc.utf8_slice_codeunits(table["text"], 0, LONGEST))

    return sample(clipped(verdicts.kept), characters, SCHEMA), sample(clipped(junk), characters // 2, SCHEMA)
