"""Bytes to text, and the test that spares pages with no Chinese from being decoded and parsed."""

import codecs

import numpy as np
from chardet import EncodingEra
from chardet.pipeline.orchestrator import _run_pipeline_core
from numba import njit

# Labels in headers and markup are often wrong, so only the bytes are asked.
_CANDIDATES = frozenset(("utf-8", "utf-8-sig", "utf-16", "gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949"))
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_STRETCH = 2048
_FEWEST_CHARACTERS = 4


def decode(raw: bytes) -> str | None:
    """The text, or None if it cannot be Chinese."""
    evidence = han_evidence(raw)
    return None if evidence is None else raw.decode(encoding_of(evidence), "replace")


def encoding_of_file(head: bytes) -> str:
    """For a file that is read whether or not it starts with Chinese."""
    return encoding_of(han_evidence(head) or head)


def han_evidence(raw: bytes) -> bytes | None:
    """The stretch of `raw` that says most about its charset, or None if no charset could find Chinese in it."""
    if raw.startswith(_MARKS[1:]):
        return raw[:_STRETCH]
    found, start, end = _scan(np.frombuffer(raw, np.uint8))
    if found < _FEWEST_CHARACTERS:
        return None
    return raw[:_STRETCH] if raw.startswith(_MARKS) else raw[start:end]


def encoding_of(evidence: bytes) -> str:
    """`chardet.detect` would also guess the language, which for UTF-8 takes fifteen times as long as all the rest."""
    guesses = _run_pipeline_core(evidence, EncodingEra.ALL, include_encodings=_CANDIDATES, no_match_encoding="utf-8")
    return guesses[0].encoding or "utf-8"


@njit(cache=True)
def _scan(raw: np.ndarray) -> tuple[int, int, int]:
    """Count what may be Han characters in UTF-8, GBK, Big5 or references such as `&#20013;`.

    Also returns the bounds of the stretch that has most of them. Sites often cut a teaser in mid-character, and one
    such byte would rule out the right charset, so stretches without one are preferred.
    """
    found = most = best_start = best_end = 0
    last_pair = -1
    at, size = 0, len(raw)
    while at < size:
        start, here = at, 0
        utf8 = True
        # In all of these charsets a byte under 0x30 is a whole character, so a stretch can end at one.
        while at < size and (at < start + _STRETCH or raw[at] >= 0x30):
            byte = raw[at]
            if byte < 0x80:
                at += 1
                if byte == 35 and at > 1 and raw[at - 2] == 38 and _is_han_reference(raw, at):
                    here += 1
            elif 0xE0 <= byte < 0xF0 and at + 2 < size and raw[at + 1] >> 6 == 2 and raw[at + 2] >> 6 == 2:
                here += 0xE4 <= byte <= 0xE9
                at += 3
            elif 0xC2 <= byte < 0xE0 and at + 1 < size and raw[at + 1] >> 6 == 2:
                at += 2
            elif at + 1 < size and raw[at + 1] >= 0x40:
                # Not UTF-8, but a double-byte character. Accented Latin letters look so too, though seldom in a row.
                here += last_pair == at - 2
                last_pair = at
                at, utf8 = at + 2, False
            else:
                at, utf8 = at + 1, False
        found += here
        if here > most and not utf8 and not _is_in_pairs(raw, start, at):
            here = 1
        if here > most:
            most, best_start, best_end = here, start, at
    return found, best_start, best_end


@njit(cache=True)
def _is_in_pairs(raw: np.ndarray, at: int, end: int) -> bool:
    while at < end:
        if raw[at] >= 0x80 and (at + 1 == end or raw[at + 1] < 0x40 or raw[at] in (0x80, 0xFF)):
            return False
        at += 1 + (raw[at] >= 0x80)
    return True


@njit(cache=True)
def _is_han_reference(raw: np.ndarray, at: int) -> bool:
    """Whether `x4e00;` to `x9fff;`, or about that range in decimal, follows."""
    if at + 5 >= len(raw) or raw[at + 5] != 59:
        return False
    return 52 <= raw[at + 1] <= 57 if raw[at] | 32 == 120 else 49 <= raw[at] <= 52
