"""Text to token ids and their marks, in a kernel whose ids equal those of the `tokenizers` library.

One difference is meant: `</s>` or `<extra_id_0>` in crawled text stays text, and never becomes a special token.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numba import njit

from pipeline.text import views
from pipeline.text.chars import Chars, utf8
from pipeline.tokens.boundaries import Boundaries
from pipeline.tokens.vocabulary import EOS, FIRST_BYTE, FIRST_CHARACTER, LEXICON, WORD_START, read_pieces
from pipeline.workspace.storage import read_json


class Encoded(NamedTuple):
    tokens: np.ndarray  # with `</s>` after each text
    marks: np.ndarray  # for each token
    lengths: np.ndarray  # for each text


class Encoder:
    def __init__(self, folder: Path) -> None:
        codes = list(map(ord, read_pieces(folder, words=False)))
        self.size = FIRST_CHARACTER + len(codes)
        self._ids = np.zeros(len(views.verbatim()), np.int32)
        self._ids[codes] = range(FIRST_CHARACTER, self.size)
        self._boundaries = Boundaries(read_json(folder / LEXICON))

    def encode(self, texts: Chars) -> Encoded:
        return Encoded(*_encode(*texts, self._boundaries.marks(texts), self._ids))


@njit(cache=True)
def _encode(
    codes: np.ndarray, offsets: np.ndarray, starts: np.ndarray, ids: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    tokens = np.empty(4 * len(codes) + len(offsets), np.int32)
    marks = np.empty(len(tokens), np.uint8)
    lengths = np.empty(len(offsets) - 1, np.int32)
    count = 0
    for row in range(len(lengths)):
        start = count
        for at in range(offsets[row], offsets[row + 1]):
            code = codes[np.uint64(at)]
            tokens[np.uint64(count)], marks[np.uint64(count)] = ids[code], starts[np.uint64(at)]
            if ids[code]:
                count += 1
                continue
            packed, size = utf8(np.int64(code))
            for i in range(size):
                tokens[count + i] = FIRST_BYTE + (np.int64(packed) >> 8 * i & 0xFF)
            marks[count + 1 : count + size] = 0
            count += size
        tokens[count], marks[count] = EOS, WORD_START
        count += 1
        lengths[row] = count - start
    return tokens[:count], marks[:count], lengths
