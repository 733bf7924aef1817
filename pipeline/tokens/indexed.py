"""Writes Megatron's `.bin` and `.idx` files with numpy, so that executors need no Megatron."""

import struct
from collections.abc import Iterable

import numpy as np

from pipeline.text.chars import Chars
from pipeline.tokens.encoding import Encoder
from pipeline.workspace.storage import Place, replacing

_MAGIC, _VERSION = b"MMIDIDX\x00\x00", 1
_TYPE_CODES = {"<u2": 8, "<i4": 4}


def write_shard(texts: Iterable[Chars], encoder: Encoder, bin_path: Place, idx_path: Place) -> dict[str, int]:
    """A document is one sequence. Returns the numbers of documents and tokens."""
    kind = "<u2" if encoder.size <= 1 << 16 else "<i4"
    pieces = [np.zeros(0, np.int32)]
    with replacing(bin_path) as temporary, temporary.open("wb") as file:
        for chars in texts:
            tokens, counts = encoder.encode(chars)
            file.write(tokens.astype(kind).data)
            pieces.append(counts)
    lengths = np.concatenate(pieces)
    with replacing(idx_path) as temporary:
        temporary.write_bytes(index(lengths, kind))
    return {"documents": len(lengths), "tokens": int(lengths.sum(dtype=np.int64))}


def index(lengths: np.ndarray, kind: str) -> bytes:
    sizes = lengths.astype("<i8") * np.dtype(kind).itemsize
    header = _MAGIC + struct.pack("<QBQQ", _VERSION, _TYPE_CODES[kind], len(lengths), len(lengths) + 1)
    arrays = lengths.astype("<i4"), np.cumsum(sizes) - sizes, np.arange(len(lengths) + 1, dtype="<i8")
    return header + b"".join(array.tobytes() for array in arrays)
