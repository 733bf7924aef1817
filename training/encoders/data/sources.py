"""Documents laid end to end, from shards or from annotations. Both give the passage around any position."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.annotate.tags import COLUMNS
from pipeline.errors import WenmaiError
from pipeline.tokens.vocabulary import FIRST_BYTE, FIRST_CHARACTER, SPLITS
from pipeline.workspace.storage import MANIFEST, damaged, read_manifest
from training.data.shards import MOST_OPEN_FILES, Shards
from training.encoders.data.passage import Passage


def _around(position: int, size: int, document: range) -> range:
    start = max(document.start, min(position - size // 2, document.stop - size))
    return range(start, min(start + size, document.stop))


class Stored:
    """Shards, as the text that they were made from."""

    def __init__(self, shards: Shards, characters: list[str]) -> None:
        self._shards = shards
        self._codes = np.array([0] * FIRST_CHARACTER + list(map(ord, characters)), "<u4")
        self._bytes = [b""] * FIRST_BYTE + [bytes([byte]) for byte in range(256)] + [c.encode() for c in characters]

    def __len__(self) -> int:
        return len(self._shards)

    def around(self, position: int, size: int) -> Passage:
        document = self._shards.document_at(position)[:-1]  # without its </s>
        span = _around(position, size, document)
        tokens, marks = self._shards.read(span.start, span.stop) if span else np.zeros((2, 0), np.uint8)
        if (tokens >= FIRST_CHARACTER).all():
            text = self._codes[tokens].tobytes().decode("utf-32-le")
        else:
            # Half a character at an edge is left out.
            starts = np.flatnonzero((tokens - FIRST_BYTE) >> 6 != 0b10)
            text = b"".join(self._bytes[token] for token in tokens.tolist()).decode(errors="ignore")
            marks = marks[starts[: len(text)]]
        passage = Passage.of(text, marks, (id(self), document.start))
        passage.is_last = span.stop == document.stop
        return passage


class Annotated:
    def __init__(self, files: dict[Path, int]) -> None:
        """With the characters of each."""
        self._paths, self._starts = list(files), np.cumsum([0, *files.values()])
        self._open = lru_cache(MOST_OPEN_FILES)(self._map)

    def _map(self, file: int) -> tuple[Any, np.ndarray, list[np.ndarray]]:
        rows = pa.ipc.open_file(pa.memory_map(str(self._paths[file]))).get_batch(0)
        columns = {name: rows[name] for name in rows.schema.names}
        return columns, columns[COLUMNS[0]].offsets.to_numpy(), [columns[name].values.to_numpy() for name in COLUMNS]

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _row_at(self, position: int) -> tuple[int, int, int]:
        """The file, the row, and the position within the file."""
        file = int(self._starts.searchsorted(position, "right")) - 1
        position -= int(self._starts[file])
        return file, int(self._open(file)[1].searchsorted(position, "right")) - 1, position

    def around(self, position: int, size: int) -> Passage:
        return self._read(*self._row_at(position), size)

    def _read(self, file: int, row: int, position: int, size: int) -> Passage:
        columns, offsets, tags = self._open(file)
        document = range(offsets[row], offsets[row + 1])
        span = _around(position, size, document)
        text = columns["text"][row].as_py()[span.start - document.start : span.stop - document.start]
        own = np.stack([column[span.start : span.stop] for column in tags], 1)
        return Passage(text, own, (id(self), file, row), span.stop == document.stop)

    def searched(self, position: int, size: int) -> tuple[str, Passage, Passage | None]:
        """The title of the document there, its start, and the start of the other document that best fits the title."""
        file, row, _ = self._row_at(position)
        columns = self._open(file)[0]
        other = columns["neighbour"][row].as_py()
        found = self._read(file, other, 0, size) if other >= 0 else None
        return columns["title"][row].as_py() or "", self._read(file, row, 0, size), found


def read_annotations(folder: Path) -> tuple[Annotated, Annotated]:
    """For training, and for validation."""
    manifest = read_manifest(folder / MANIFEST)
    if manifest is None or damaged(folder, manifest["files"]):
        raise WenmaiError(f"The annotations in {folder.resolve()} are missing or cut short. Run again to rebuild them.")
    files = manifest["files"].items()
    train, held_out = (
        Annotated({folder / name: e["characters"] for name, e in files if e["split"] == split and e["characters"]})
        for split in SPLITS
    )
    return train, held_out
