"""Writes Megatron's `.bin` and `.idx` files, and `.marks` beside them, so that executors need no Megatron."""

import struct
from collections.abc import Iterable, Mapping

import numpy as np

from pipeline.text.chars import Chars
from pipeline.tokens.encoding import Encoder
from pipeline.workspace.storage import Place, replacing

KINDS = ("bin", "idx", "marks")

_MAGIC, _VERSION = b"MMIDIDX\x00\x00", 1
_TYPE_CODES = {"<u2": 8, "<i4": 4}


def write_shard(texts: Iterable[Chars], encoder: Encoder, paths: Mapping[str, Place]) -> dict[str, int]:
    """`paths` has a file of each kind. A document is one sequence. Returns the numbers of documents and tokens."""
    kind = "<u2" if encoder.size <= 1 << 16 else "<i4"
    pieces = [np.zeros(0, np.int32)]
    with (
        replacing(paths["bin"]) as tokens_path,
        replacing(paths["marks"]) as marks_path,
        tokens_path.open("wb") as tokens_file,
        marks_path.open("wb") as marks_file,
    ):
        waiting = np.zeros(0, np.uint8)  # marks that do not fill a byte yet
        for chars in texts:
            tokens, marks, counts = encoder.encode(chars)
            tokens_file.write(tokens.astype(kind).data)
            marks = np.concatenate([waiting, marks])
            whole, waiting = np.split(marks, [len(marks) // 4 * 4])
            marks_file.write(_packed(whole).data)
            pieces.append(counts)
        marks_file.write(_packed(np.pad(waiting, (0, -len(waiting) % 4))).data)
    lengths = np.concatenate(pieces)
    with replacing(paths["idx"]) as temporary:
        temporary.write_bytes(index(lengths, kind))
    return {"documents": len(lengths), "tokens": int(lengths.sum(dtype=np.int64))}


def _packed(marks: np.ndarray) -> np.ndarray:
    fours = marks.view("<u4")
    return (fours | fours >> 6 | fours >> 12 | fours >> 18).astype(np.uint8)


def index(lengths: np.ndarray, kind: str) -> bytes:
    sizes = lengths.astype("<i8") * np.dtype(kind).itemsize
    header = _MAGIC + struct.pack("<QBQQ", _VERSION, _TYPE_CODES[kind], len(lengths), len(lengths) + 1)
    arrays = lengths.astype("<i4"), np.cumsum(sizes) - sizes, np.arange(len(lengths) + 1, dtype="<i8")
    return header + b"".join(array.tobytes() for array in arrays)
