"""What the classifier starts from: reference text, crawl text, and junk made from the reference."""

import random
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.sampling import sample
from pipeline.urls import host
from pipeline.workspace.parts import Part

SCHEMA = pa.schema({"digest": pa.uint64(), "url": pa.string(), "text": pa.string()})
_LONGEST = 2000
_CLAUSE = re.compile(r"[^。！？，；\s]{6,}")


def crawl_samples(part: Part, characters: int) -> tuple[pa.Table, pa.Table]:
    """A sample of what the part keeps so far, and one of its pages that are junk by the filter's rules."""
    verdicts = part.verdicts("takedown")
    junk = verdicts.dropped_as("no_main_text", "sensitive") & (verdicts.scores["characters"] > 0)

    def clipped(wanted: np.ndarray) -> Iterator[pa.Table]:
        for _, table in part.documents(wanted, SCHEMA.names, verdicts.trimmed):
            yield table.set_column(2, "text", pc.utf8_slice_codeunits(table["text"], 0, _LONGEST))

    return sample(clipped(verdicts.kept), characters, SCHEMA), sample(clipped(junk), characters // 2, SCHEMA)


def hosts(table: pa.Table) -> list[str]:
    """Folds are split by these, so that a site's template cannot vouch for its own pages."""
    return [host(row["url"]) or str(row["digest"]) for row in table.select(["url", "digest"]).to_pylist()]


def teaser_lists(prose: list[str], count: int) -> list[str]:
    """Pages of headlines and cut-off leads. They use the reference's own words, so topic cannot tell them from it."""
    rng = random.Random(0)
    pages = []
    for _ in range(count):
        with_leads, with_dates = rng.random() < 0.6, rng.random() < 0.6
        ellipsis = rng.choice(("...", "…", "……", "...[详细]", "...【详情】", "…阅读全文", ""))
        lines = []
        for text in rng.choices(prose, k=rng.randint(4, 16)):
            lines.append(rng.choice(_CLAUSE.findall(text[:500]) or [text])[:30])
            if with_leads:
                lines.append(text[: rng.randint(30, 90)] + ellipsis)
            if with_dates:
                lines.append(f"{rng.randint(2005, 2026)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}")
        pages.append("\n".join(lines))
    return pages
