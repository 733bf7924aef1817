"""A part's kept documents, as a Parquet file that releases share for as long as it is unchanged."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from pipeline.graph import STAGES
from pipeline.release.examples import examples_of
from pipeline.release.statistics import tallies_of
from pipeline.workspace.outputs import Output
from pipeline.workspace.parts import Part
from pipeline.workspace.storage import fingerprint

_TEXTS = ["id", "url", "title", "text"]
_SCORES = {"perplexity": pa.float64(), "quality": pa.float64(), "cluster_size": pa.int64()}
SCHEMA = pa.schema(dict.fromkeys(_TEXTS, pa.string()) | _SCORES)


def file_name(part: str) -> str:
    """In a release."""
    return f"corpus/part-{part}.parquet"


def part_name(file: str) -> str:
    return file.removeprefix("corpus/part-").removesuffix(".parquet")


def batch_of(file: str) -> int:
    return int(part_name(file).partition("-")[0])


def write_part(part: Part, flipped: list[str]) -> None:
    """The part's `release` manifest has all that a report needs, so that a later release need not open the part."""
    verdicts, summary = part.verdicts("quality"), part.outputs["release"]
    sizes = np.where(verdicts.kept, verdicts.scores["cluster_size"], 0).astype(np.int64)
    scores = verdicts.scores | {"cluster_size": sizes}
    measured = [part.outputs[step].fingerprint for step in ("trim", "perplexity", "quality")]
    varying = np.concatenate([sizes, scores["perplexity"][verdicts.kept]])  # the cascade's thresholds change these
    name = fingerprint(STAGES["release"].version, measured, xxhash.xxh3_128_hexdigest(varying.data))
    tables = (
        pa.table([*table.columns, *(scores[score][rows] for score in _SCORES)], schema=SCHEMA)
        for rows, table in part.documents(verdicts.kept, _TEXTS)
    )
    summary.commit(
        (),
        files=written(Output(summary.folder, part.number, name), tables, int(verdicts.kept.sum())),
        counts={"records": len(verdicts.reason), "kept_after": verdicts.kept_after, "dropped": verdicts.counts()},
        statistics=tallies_of(part, verdicts),
        examples=examples_of(part, verdicts, flipped),
    )


def written(output: Output, tables: Iterable[pa.Table], documents: int) -> dict[str, Any]:
    """Writes the file unless it is there. Returns its name, with its entry for a manifest."""
    if not output.done():
        output.write(SCHEMA, tables)
        output.commit()
    return {name: entry | {"documents": documents} for name, entry in output.required_manifest()["files"].items()}
