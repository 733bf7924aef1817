"""A release's annotations: an Arrow file for each corpus file and split, which training maps into memory."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.annotate.asked import Annotation
from pipeline.annotate.neighbours import neighbours
from pipeline.annotate.tagger import Tagger
from pipeline.annotate.tags import COLUMNS
from pipeline.sampling import draw
from pipeline.tokens.shards import SPLITS, digests_of, is_held_out
from pipeline.workspace.outputs import Output
from pipeline.workspace.storage import Place, replacing
from pipeline.workspace.tables import row_groups

_DOCUMENTS_AT_ONCE = 256

_tagger = lru_cache(maxsize=1)(Tagger)


def annotate(corpus: Place, output: Output, asked: Annotation, tokenize: Mapping[str, Any]) -> None:
    """Documents have the split that they have in the shards."""
    chosen: dict[str, list[pa.Table]] = {split: [] for split in SPLITS}
    for table in row_groups(corpus, ["id", "title", "text"]):
        digests = digests_of(table)
        sampled, held_out = draw(digests, "annotation") < asked.share, is_held_out(digests, tokenize)
        for split, rows in zip(SPLITS, (sampled & ~held_out, sampled & held_out), strict=True):
            chosen[split].append(table.filter(rows))
    counts = {
        split: write(
            pa.concat_tables(tables), lambda texts: _tagger(asked.tagger)(texts), output.file(f"{split}.arrow")
        )
        for split, tables in chosen.items()
    }
    output.commit([f"{split}.arrow" for split in SPLITS], counts=counts)


def write(documents: pa.Table, tag: Callable[[list[str]], list[np.ndarray]], path: Place) -> dict[str, int]:
    """Returns the numbers of documents and characters."""
    titles, texts = ([text or "" for text in documents[name].to_pylist()] for name in ("title", "text"))
    each = [own for at in range(0, len(texts), _DOCUMENTS_AT_ONCE) for own in tag(texts[at : at + _DOCUMENTS_AT_ONCE])]
    tags, ends = np.concatenate([np.zeros((0, len(COLUMNS)), np.uint8), *each]), np.cumsum([0, *map(len, each)])
    table = documents.append_column("neighbour", pa.array(neighbours(titles, texts)))
    for column, name in enumerate(COLUMNS):
        table = table.append_column(name, pa.LargeListArray.from_arrays(ends, tags[:, column]))
    with replacing(path) as temporary, pa.ipc.new_file(temporary, table.schema) as file:
        file.write_table(table.combine_chunks())
    return {"documents": len(texts), "characters": len(tags)}


def manifest_of(outputs: Iterable[Output], asked: Annotation) -> dict[str, Any]:
    files = {}
    for output in outputs:
        own = output.required_manifest()
        for split, counts in own["counts"].items():
            name = output.file(f"{split}.arrow").name
            files[name] = own["files"][name] | counts | {"split": split}
    return asked.model_dump() | {"files": files}
