"""Where words and sentences start.

jieba cuts a sample, which gives a lexicon with counts. A kernel then takes the likeliest cut of any text under those
counts, several times faster than jieba. Both read Traditional as Simplified. A run of Latin letters and digits is a
word.
"""

import string
from collections import Counter
from functools import cache

import numpy as np
from numba import njit

from pipeline.text import views
from pipeline.text.chars import Chars
from pipeline.tokens.vocabulary import SENTENCE_START, WORD_START

LONGEST_WORD = 8
_MOST_WORDS = 1 << 16

_OTHER, _LATIN, _STOP, _AFTER_STOP = range(4)
# A slot of the table is a hash of some characters, whether a longer word starts with them, and their cost as a word.
_NO_WORD, _GOES_ON, _FLAG_BITS = 0x7FFF, 0x8000, 16
_COST_OF_A_NAT = 64
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@cache
def _folded() -> np.ndarray:
    """The folded view, but with every character kept, so that positions line up with the stored text."""
    return np.where(views.folded() == views.SKIP, views.verbatim(), views.folded())


@cache
def _kinds() -> np.ndarray:
    kinds = np.full(len(views.verbatim()), _OTHER, np.uint8)
    members = {
        _LATIN: string.ascii_letters + string.digits,
        _STOP: "。！？!?｡\n",
        _AFTER_STOP: "”’」』）)》】… \t\r\u3000",
    }
    for kind, characters in members.items():
        kinds[_folded()[list(map(ord, characters))]] = kind
    return kinds


def fit_lexicon(texts: Chars) -> dict[str, int]:
    import rjieba

    counts: Counter[str] = Counter()
    for text in Chars(_folded()[texts.codes], texts.offsets).strings():
        counts.update(rjieba.cut(text))
    fitting = [(w, n) for w, n in counts.most_common() if n > 1 and len(w) <= LONGEST_WORD and _is_han(w)]
    return dict(fitting[:_MOST_WORDS])


def _is_han(word: str) -> bool:
    return word.isalpha() and min(word) >= "\u3400"


class Boundaries:
    def __init__(self, lexicon: dict[str, int]) -> None:
        total = sum(lexicon.values()) + 1
        costs = np.round(_COST_OF_A_NAT * np.log(total / np.array([*lexicon.values(), 1]))).astype(np.int64)
        self._alone = np.full(len(views.verbatim()), costs[-1], np.uint16)
        words = Chars.of(list(lexicon), views.verbatim())
        self._table = np.zeros(1 << (2 * int((words.lengths - 1).sum()) + 1).bit_length(), np.int64)
        _fill(*words, costs, self._alone, self._table)

    def marks(self, texts: Chars) -> np.ndarray:
        """For each character."""
        return _marks(*texts, _folded(), _kinds(), self._alone, self._table)


@njit(cache=True, inline="always")
def _extended(key: int, code: int) -> np.int64:
    """The hash of one more character. It leaves room for the flags and the sign."""
    return np.int64((np.uint64(key) + np.uint64(code)) * _MIXER >> np.uint64(_FLAG_BITS + 1))


@njit(cache=True, inline="always")
def _find(table: np.ndarray, key: int) -> np.uint64:
    """The key's slot, or the empty one where it belongs."""
    last = np.uint64(len(table) - 1)
    slot = np.uint64(key >> 20) & last
    while table[slot] and table[slot] >> _FLAG_BITS != key:
        slot = (slot + np.uint64(1)) & last
    return slot


@njit(cache=True)
def _fill(codes: np.ndarray, offsets: np.ndarray, costs: np.ndarray, alone: np.ndarray, table: np.ndarray) -> None:
    for word in range(len(offsets) - 1):
        start, end = offsets[word], offsets[word + 1]
        if end - start == 1:
            alone[codes[start]] = costs[word]
        key = _extended(0, codes[start])
        for at in range(start + 1, end):
            key = _extended(key, codes[at])
            slot = _find(table, key)
            entry = table[slot] if table[slot] else key << _FLAG_BITS | _NO_WORD
            table[slot] = entry & ~_NO_WORD | costs[word] if at == end - 1 else entry | _GOES_ON


@njit(cache=True)
def _marks(
    codes: np.ndarray, offsets: np.ndarray, fold: np.ndarray, kinds: np.ndarray, alone: np.ndarray, table: np.ndarray
) -> np.ndarray:
    marks = np.empty(len(codes), np.uint8)
    for row in range(len(offsets) - 1):
        text, own = fold[codes[offsets[row] : offsets[row + 1]]], marks[offsets[row] : offsets[row + 1]]
        _best_lengths(text, alone, table, own)
        next_word, stopped, before = 0, True, _STOP
        for at in range(len(text)):
            kind, starts = kinds[text[at]], at == next_word
            next_word += own[at] * starts
            opens = stopped & ((kind < _STOP) | (at == 0))
            word = starts & ((kind != _LATIN) | (before != _LATIN))
            own[at] = WORD_START * word + SENTENCE_START * opens
            stopped, before = (kind == _STOP) | (stopped & (not opens)), kind
    return marks


@njit(cache=True)
def _best_lengths(text: np.ndarray, alone: np.ndarray, table: np.ndarray, lengths: np.ndarray) -> None:
    """For each position, the length of the first word in the cheapest cut of the text from there on."""
    rest = np.zeros(len(text) + 1, np.int64)
    for start in range(len(text) - 1, -1, -1):
        code = text[np.uint64(start)]
        # The length rides in the lowest bits, so that one minimum picks both.
        best = (np.int64(alone[code]) + rest[np.uint64(start + 1)]) << 4 | 1
        key = _extended(0, code)
        for at in range(start + 1, len(text)):
            key = _extended(key, text[np.uint64(at)])
            entry = table[_find(table, key)]
            cost = entry & _NO_WORD if entry else _NO_WORD
            best = min(best, (cost + rest[np.uint64(at + 1)]) << 4 | at + 1 - start)
            if not entry & _GOES_ON:
                break
        rest[np.uint64(start)], lengths[np.uint64(start)] = best >> 4, best & 15
