"""Counts of scripts, sentences and repeats, each in one pass over the text."""

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit

from pipeline.text import views
from pipeline.text.chars import Chars

REPEAT = 10  # the length of the n-grams whose repeats are counted

_OTHER, _HAN, _KANA_OR_HANGUL, _LETTER, _BROKEN, _STOP, _COMMA, _PERIOD, _NEWLINE = range(9)
_SHORTEST_CLAUSES, _SHORTEST_SENTENCE, _FEWEST_WORDS = 30, 5, 8
# The double ellipsis of Chinese prose is not among these.
_CUT = r"(?:\.{3}|[^…\n]…)[^\pL\pN”」…\n]*(?:(?:查看|[阅閱][读讀])?(?:[详詳][细細情]|全文|更多)[^\pL\pN\n]*)?$"
_FEWEST_CUT = 3


@cache
def _classes() -> np.ndarray:
    table = np.full(len(views.verbatim()), _OTHER, np.uint32)
    table[[code for code in range(0x10000) if chr(code).isalpha()]] = _LETTER
    table[0x3041:0x30FB] = table[0xAC00:0xD7A4] = table[0xFF66:0xFF9E] = _KANA_OR_HANGUL
    table[0x3400:0x4DC0] = table[0x4E00:0xA000] = table[0xF900:0xFB00] = table[0x20000:0x40000] = _HAN
    table[0xFFFD] = _BROKEN
    table[[ord(c) for c in "。！？；!?｡﹗﹖"]] = _STOP
    table[[ord(c) for c in "，,﹐"]] = _COMMA
    table[[ord(c) for c in ".”"]] = _PERIOD
    table[ord("\n")] = _NEWLINE
    return table


def shares(texts: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each text, three shares.

    Han: Han characters among Han, kana, Hangul and alphabetic words. A word counts once, so that a Chinese
    article about code is still Chinese, but a whole foreign paragraph counts by its letters.
    Broken: replacement characters beside Han ones, which undecodable bytes leave.
    Prose: Han characters in lines that are punctuated as sentences, which menus and headlines are not.
    """
    han, foreign, broken, prose = _count(*Chars.of(texts, _classes())).T
    return han / np.maximum(han + foreign, 1), broken / np.maximum(han + broken, 1), prose / np.maximum(han, 1)


def cut_off(texts: pa.ChunkedArray) -> np.ndarray:
    """The share of each text that is in lines that break off, as teasers do. One or two such lines do not count."""
    several = pc.greater_equal(pc.count_substring_regex(texts, f"(?m){_CUT}"), _FEWEST_CUT)
    chosen, shares = texts.filter(several), np.zeros(len(texts))
    rest = pc.replace_substring_regex(chosen, f"(?m)^.*{_CUT}", "")
    shares[several.to_numpy()] = 1 - pc.utf8_length(rest).to_numpy() / pc.utf8_length(chosen).to_numpy()
    return shares


@njit(cache=True)
def _count(classes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    counts = np.zeros((len(offsets) - 1, 4), np.int64)
    for row in range(len(counts)):
        han = foreign = broken = prose = in_line = commas = words = letters = 0
        stopped = False
        previous = _NEWLINE
        for at in range(offsets[row], offsets[row + 1] + 1):
            kind = classes[at] if at < offsets[row + 1] else _NEWLINE
            if kind == _HAN:
                in_line += 1
            elif kind == _KANA_OR_HANGUL:
                foreign += 1
            elif kind == _LETTER:
                words += previous != _LETTER
                letters += 1
            elif kind == _BROKEN:
                broken += 1
            elif kind == _STOP:
                stopped = True
            elif kind == _COMMA:
                commas += 1
            elif kind == _NEWLINE:
                ends_clause = previous == _COMMA  # as verse and hard-wrapped text do
                if ((stopped or ends_clause) and in_line >= _SHORTEST_SENTENCE) or (
                    commas >= 2 and in_line >= _SHORTEST_CLAUSES
                ):
                    prose += in_line
                foreign += letters if not in_line and words >= _FEWEST_WORDS and previous == _PERIOD else words
                han += in_line
                in_line = commas = words = letters = 0
                stopped = False
            previous = kind
        counts[row] = han, foreign, broken, prose
    return counts


@njit(cache=True)
def repetition(codes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The share of each text's characters that lie in an n-gram seen earlier in it."""
    base = np.uint64(0x9E3779B97F4A7C15)
    leaving = np.uint64(1)
    for _ in range(REPEAT):
        leaving *= base
    result = np.zeros(len(offsets) - 1)
    for row in range(len(result)):
        text = codes[offsets[row] : offsets[row + 1]]
        bits = 4
        while 1 << bits < 2 * len(text):
            bits += 1
        seen = np.zeros(1 << bits, np.uint64)  # an open-addressed set of rolling hashes
        rolling = np.uint64(0)
        repeated = covered_to = 0
        for at in range(len(text)):
            rolling = rolling * base + np.uint64(text[at])
            if at >= REPEAT:
                rolling -= leaving * np.uint64(text[at - REPEAT])
            if at >= REPEAT - 1:
                slot = np.int64((rolling * base) >> np.uint64(64 - bits))
                while seen[slot] and seen[slot] != rolling:
                    slot = (slot + 1) & (len(seen) - 1)
                if seen[slot]:
                    repeated += min(REPEAT, at + 1 - covered_to)
                    covered_to = at + 1
                seen[slot] = rolling
        result[row] = repeated / max(len(text), 1)
    return result
