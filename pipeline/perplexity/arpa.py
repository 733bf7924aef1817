"""Scores with an ARPA model of characters, as KenLM does. pip cannot build KenLM's package for this Python."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit
from pyarrow import csv

from pipeline.text import views
from pipeline.text.chars import Chars

# No word can be white space, so these stand for the two marks.
_START, _UNKNOWN = ord("\n"), ord("\t")
_MISSING_UNKNOWN = -100.0  # KenLM's log probability for a model that has no <unk>
_HEAD = 1 << 16
_ENTRY = np.dtype([("key", np.uint64), ("probability", np.float32), ("backoff", np.float32)])


class Arpa(NamedTuple):
    table: np.ndarray  # open addressing by each n-gram's hash, with logarithms to base 10
    order: int

    @classmethod
    def read(cls, path: Path) -> Arpa:
        """Raises ValueError if the file is not a whole ARPA model."""
        with path.open("rb") as file:
            promised = [int(count) for count in re.findall(rb"(?m)^ngram +\d+ *= *(\d+)", file.read(_HEAD))]
        if not 0 < sum(promised) < path.stat().st_size:
            raise ValueError("its header does not count its n-grams")
        table, left = np.zeros(1 << (3 * sum(promised) // 2).bit_length(), _ENTRY), sum(promised)
        whole_lines = csv.ParseOptions(delimiter="\x01", quote_char=False)
        as_text = csv.ConvertOptions(column_types={"line": pa.string()})
        headless = csv.ReadOptions(column_names=["line"], use_threads=False)
        for block in csv.open_csv(path, headless, whole_lines, as_text):
            lines = block["line"].filter(pc.match_substring(block["line"], "\t"))
            if (left := left - len(lines)) < 0:
                break
            rows = pc.split_pattern(pc.binary_join_element_wise(lines, "0", "\t"), "\t")  # a missing back-off is 0
            probability, words, backoff = (pc.list_element(rows, column) for column in range(3))
            words = pc.replace_substring(pc.replace_substring(words, "<s>", chr(_START)), "<unk>", chr(_UNKNOWN))
            numbers = (column.cast(pa.float32()).to_numpy() for column in (probability, backoff))
            _insert(table, *Chars.of(words, views.verbatim()), *numbers)
        if left:
            raise ValueError("it has more or fewer n-grams than its header says")
        return cls(table, len(promised))

    def scores(self, texts: Chars) -> np.ndarray:
        """The log probability of each text, after <s> and without </s>."""
        return _scores(self.table, self.order, *texts)


@njit(cache=True, inline="always")
def _extended(key: np.uint64, code: int) -> np.uint64:
    key = (key + np.uint64(code)) * np.uint64(0x9E3779B97F4A7C15)
    return key ^ key >> np.uint64(29)


@njit(cache=True, inline="always")
def _slot(table: np.ndarray, key: np.uint64) -> np.uint64:
    """The key's own, or the empty one that it would take."""
    last = np.uint64(len(table) - 1)
    at = key & last
    while table[at].key and table[at].key != key:
        at = (at + np.uint64(1)) & last
    return at


@njit(cache=True)
def _insert(
    table: np.ndarray, codes: np.ndarray, offsets: np.ndarray, probabilities: np.ndarray, backoffs: np.ndarray
) -> None:
    """Spaces are hashed too, so a word of several characters matches nothing."""
    for row in range(len(offsets) - 1):
        key = np.uint64(0)
        for code in codes[offsets[row] : offsets[row + 1]]:
            key = _extended(key, code)
        entry = table[_slot(table, key)]
        entry.key, entry.probability, entry.backoff = key, probabilities[row], backoffs[row]


@njit(cache=True)
def _scores(table: np.ndarray, order: int, codes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    totals = np.zeros(len(offsets) - 1)
    # For the n-grams that end at the last character, by their length.
    keys, backoffs = np.zeros(order + 1, np.uint64), np.zeros(order + 1)
    for row in range(len(totals)):
        backoffs[:] = 0
        keys[1] = _extended(np.uint64(0), _START)
        backoffs[1] = table[_slot(table, keys[1])].backoff
        for before, code in enumerate(codes[offsets[row] : offsets[row + 1]], 1):
            word = code if table[_slot(table, _extended(np.uint64(0), code))].key else _UNKNOWN
            found = False
            for n in range(min(order, before + 1), 0, -1):
                keys[n] = _extended(_extended(keys[n - 1], ord(" ")) if n > 1 else np.uint64(0), word)
                entry = table[_slot(table, keys[n])]
                if not found:
                    found = entry.key != 0
                    totals[row] += entry.probability if found else backoffs[n - 1] if n > 1 else _MISSING_UNKNOWN
                backoffs[n] = entry.backoff
    return totals
