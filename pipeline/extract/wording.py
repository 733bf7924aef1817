"""What each block's own text says about it."""

import numpy as np
from numba import njit

from pipeline.extract.blocks import END, START
from pipeline.extract.lexicon import PHRASE

# Columns of the counts.
(CHARACTERS, HAN, DIGITS, LATIN, STOPS, COMMAS, SEPARATORS, COLONS, DATES, LEGAL_PHRASES) = range(10)
(ENDING, OPENING, PHRASES, TITLE_PAIRS, COPIES, EARLIER_COPIES) = range(10, 16)
# Kinds of first and last character.
_OTHER, _HAN, _DIGIT, _LATIN, STOP, _COMMA, _SEPARATOR, _COLON, ELLIPSIS, _QUOTE, _BRACKET = range(11)

PAIR_BUCKETS = 1 << 16
_LEGAL = PHRASE["copyright"]


def _kinds() -> np.ndarray:
    kinds = np.zeros(0x10000, np.uint8)
    kinds[0x3400:0xA000] = _HAN
    kinds[48:58] = kinds[0xFF10:0xFF1A] = _DIGIT
    kinds[65:91] = kinds[97:123] = _LATIN
    marks = {STOP: "。！？；!?;", _COMMA: "，、,", _SEPARATOR: " \t|｜>»/·", _COLON: "：:", ELLIPSIS: "…."}
    for kind, characters in (marks | {_QUOTE: '“”「」『』"', _BRACKET: "（）()【】[]〔〕"}).items():
        kinds[[ord(c) for c in characters]] = kind
    return kinds


KINDS = _kinds()


@njit(cache=True)
def count(
    text: np.ndarray,
    blocks: np.ndarray,
    title: np.ndarray,
    kinds: np.ndarray,
    fold: np.ndarray,
    moves: np.ndarray,
    found: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The counts, and the hashed pairs of folded characters with the bounds of each block's. `title` is folded."""
    in_title = np.zeros(PAIR_BUCKETS, np.bool_)
    for i in range(1, len(title)):
        in_title[_pair(title[i - 1], title[i])] = True
    counts = np.zeros((len(blocks), EARLIER_COPIES + 1), np.int64)
    pairs, bounds = np.empty(len(text), np.uint16), np.zeros(len(blocks) + 1, np.int64)
    hashes = np.zeros(len(blocks), np.int64)
    filled = 0
    for row in range(len(blocks)):
        at, end = blocks[row, START], blocks[row, END]
        state = phrases = previous = hashed = kind = code = earlier = 0
        while at < end:
            lead = int(np.int64(text[at]))
            width = 1 if lead < 0x80 else 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
            earlier, code = code, lead if width == 1 else lead & 0x7F >> width
            for i in range(width):
                code = code << 6 | text[at + i] & 0x3F if i else code
                state = moves[state, text[at + i]]
            phrases |= found[state]
            counts[row, LEGAL_PHRASES] += found[state] & _LEGAL != 0
            at += width
            hashed = hashed * 1_000_003 + code
            after_digit, after_latin = kind == _DIGIT, kind == _LATIN
            kind = kinds[code] if code < 0x10000 else _OTHER
            if counts[row, CHARACTERS] == 0:
                counts[row, OPENING] = kind
            counts[row, CHARACTERS] += 1
            if kind == _HAN:
                counts[row, HAN] += 1
            elif kind == _DIGIT:
                counts[row, DIGITS] += 1
            elif kind == _LATIN:
                counts[row, LATIN] += 1
            elif kind == STOP or (code == 46 and after_latin and (at == end or text[at] == 32)):
                counts[row, STOPS] += 1
            elif kind == _COMMA:
                counts[row, COMMAS] += 1
            elif kind == _SEPARATOR:
                counts[row, SEPARATORS] += 1
            elif kind == _COLON:
                counts[row, COLONS] += 1
            if after_digit and (code == 45 or code == 47 or code == 58) and at < end and 48 <= text[at] <= 57:
                counts[row, DATES] += 1
            if fold[code] <= 0x10FFFF:
                pairs[filled] = _pair(previous, fold[code])
                counts[row, TITLE_PAIRS] += in_title[pairs[filled]]
                previous, filled = fold[code], filled + 1
        counts[row, ENDING] = STOP if code == 46 and earlier != 46 else kind
        counts[row, PHRASES], bounds[row + 1], hashes[row] = phrases, filled, hashed

    seen, group = np.zeros(len(blocks), np.int64), groups(hashes)
    for row in range(len(blocks)):
        counts[row, EARLIER_COPIES] = seen[group[row]]
        seen[group[row]] += 1
    counts[:, COPIES] = seen[group]
    return counts, pairs[:filled], bounds


@njit(cache=True)
def groups(keys: np.ndarray) -> np.ndarray:
    """For each key, the index of the first equal one."""
    bits = 1
    while 1 << bits < 2 * len(keys):
        bits += 1
    table, first = np.full(1 << bits, -1), np.empty(len(keys), np.int64)
    for i in range(len(keys)):
        slot = keys[i] * 0x1E3779B97F4A7C15 >> 64 - bits & len(table) - 1
        while table[slot] >= 0 and keys[table[slot]] != keys[i]:
            slot = slot + 1 & len(table) - 1
        if table[slot] < 0:
            table[slot] = i
        first[i] = table[slot]
    return first


@njit(cache=True)
def score_pairs(pairs: np.ndarray, bounds: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A linear model of each block's pairs, scaled by the root of their number."""
    scores = np.zeros(len(bounds) - 1)
    for row in range(len(scores)):
        for at in range(bounds[row], bounds[row + 1]):
            scores[row] += weights[pairs[at]]
        scores[row] /= max(bounds[row + 1] - bounds[row], 1) ** 0.5
    return scores


@njit(cache=True)
def _pair(first: int, second: int) -> int:
    """All digits are one character, so that one date is like another."""
    first, second = 48 if 48 <= first <= 57 else first, 48 if 48 <= second <= 57 else second
    return int(np.int64(first) * 0x9E3779B1 + np.int64(second)) * 0x2545F4914F6CDD1D >> 48 & PAIR_BUCKETS - 1
