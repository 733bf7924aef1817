"""Reference text: the trusted prose that the language models and the classifier are fitted on."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.errors import WenmaiError
from pipeline.extract.documents import documents
from pipeline.job import Job
from pipeline.sampling import digest, draw
from pipeline.settings.sections import Extract
from pipeline.workspace import models
from pipeline.workspace.batches import Source
from pipeline.workspace.tables import read_table

SCHEMA = pa.schema({"digest": pa.uint64(), "source": pa.string(), "text": pa.string()})
FEWEST_CHARACTERS = 50_000
_SHORTEST, _LONGEST = 50, 2000
_HELD_OUT_SHARE, _FEWEST_HELD_OUT, _MOST_HELD_OUT = 0.1, 10, 2000


def passages(sources: Iterable[Source], settings: Extract) -> Iterator[pa.Table]:
    """Documents cut into equal passages of bounded length, so that one book is not one draw of the sample."""
    for table in documents(sources, 0, settings):
        rows = []
        for source, text in zip(table["source"].to_pylist(), table["text"].to_pylist(), strict=True):
            if len(text) >= _SHORTEST:
                count = -(-len(text) // _LONGEST)
                pieces = (text[i * len(text) // count : (i + 1) * len(text) // count] for i in range(count))
                rows += [{"digest": digest(piece), "source": source, "text": piece} for piece in pieces]
        yield pa.Table.from_pylist(rows, SCHEMA)


def too_little(characters: int) -> WenmaiError:
    return WenmaiError(
        f"The reference text is too small to fit models on: it has {characters:,} characters of distinct text, "
        f"and {FEWEST_CHARACTERS:,} are needed. Give more with --reference."
    )


def store(sample: pa.Table, folder: Path) -> dict[str, Any]:
    """Write the sample, with some passages held out of the language models."""
    characters = sum(map(len, sample["text"].to_pylist()))
    if characters < FEWEST_CHARACTERS:
        raise too_little(characters)
    order = draw(sample["digest"].to_numpy(), "held out").argsort()
    count = min(max(int(len(sample) * _HELD_OUT_SHARE), _FEWEST_HELD_OUT), _MOST_HELD_OUT)
    pq.write_table(sample.take(order[:count]), folder / "held_out.parquet", compression="zstd")
    pq.write_table(sample.take(order[count:]), folder / "train.parquet", compression="zstd")
    return {"passages": len(sample), "held_out": count, "characters": characters}


def load(job: Job, split: str) -> pa.Table:
    """`split` is `train` or `held_out`."""
    return read_table(models.require(job, "reference").folder / f"{split}.parquet")
