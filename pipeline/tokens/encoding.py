"""Text to token ids, in a kernel that equals the `tokenizers` library.

One difference is meant: `</s>` or `<extra_id_0>` in crawled text stays text, and never becomes a special token.
"""

from pathlib import Path

import numpy as np
from numba import njit

from pipeline.text import views
from pipeline.text.chars import Chars, utf8
from pipeline.tokens.vocabulary import EOS, FIRST_BYTE, read_vocabulary


class Encoder:
    def __init__(self, folder: Path) -> None:
        vocabulary = read_vocabulary(folder)
        self.size = len(vocabulary)
        self._ids = np.zeros(len(views.verbatim()), np.int32)
        for token, index in vocabulary.items():
            if len(token) == 1:
                self._ids[ord(token)] = index

    def encode(self, texts: Chars) -> tuple[np.ndarray, np.ndarray]:
        """All tokens, with `</s>` after each text, and how many each text has."""
        return _encode(*texts, self._ids)


@njit(cache=True)
def _encode(codes: np.ndarray, offsets: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    tokens = np.empty(4 * len(codes) + len(offsets), np.int32)
    lengths = np.empty(len(offsets) - 1, np.int32)
    count = 0
    for row in range(len(lengths)):
        start = count
        for code in codes[offsets[row] : offsets[row + 1]]:
            if ids[code]:
                tokens[count] = ids[code]
                count += 1
                continue
            packed, size = utf8(np.int64(code))
            for i in range(size):
                tokens[count + i] = FIRST_BYTE + (np.int64(packed) >> 8 * i & 0xFF)
            count += size
        tokens[count] = EOS
        count += 1
        lengths[row] = count - start
    return tokens[:count], lengths
