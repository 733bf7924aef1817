"""Cuts from a page what the extractor never reads, which halves the parser's time, and bounds the rest of that time.

Out go comments, scripts and other raw text, most attributes, and white space after block-level tags. Every tag that
shapes the tree stays, so the parser still decides what the tree is.
"""

import numpy as np
from numba import njit

from pipeline.extract import lexicon
from pipeline.extract.lexicon import BLOCK, FORMATTING, LINK, OPTION, OPTIONAL_END, PRE, RAW, TITLE, VOID

# HTML's parsing rules take quadratic time on some markup. These bound it to about a second and 200 MB.
_MOST_STEPS, _MOST_COPIES = 200_000_000, 500_000
_MOST_ATTRIBUTES = 8  # of those that are read; more can only be repeats


def slim(raw: bytes) -> bytes | None:
    """None if the page is too costly to parse."""
    out = np.empty(2 * len(raw) + 8, np.uint8)  # a space may be added before an attribute
    length = _slim(np.frombuffer(raw, np.uint8), out, *lexicon.tags())
    return None if length < 0 else out[:length].tobytes()


@njit(cache=True)
def _slim(raw: np.ndarray, out: np.ndarray, moves: np.ndarray, found: np.ndarray) -> int:
    """The cost is counted, and never timed, so that the answer does not depend on the machine's load.

    For each tag the parser may search all open elements, and all options of a list. In each new block it copies the
    formatting elements left open, up to three of each kind.
    """
    still_open = np.zeros(1024, np.int64)  # by a hash of the name
    kinds_seen = np.zeros(4096, np.bool_)
    depth = options = formatting = kinds = preformatted = steps = copies = at = length = 0
    size = len(raw)
    while at < size:
        closing = raw[at] == 60 and at + 2 < size and raw[at + 1] == 47
        if raw[at] != 60 or at + 2 >= size or not 97 <= raw[at + 1 + closing] | 32 <= 122:
            if raw[at] == 60 and at + 3 < size and raw[at + 1] == 33 and raw[at + 2] == 45 and raw[at + 3] == 45:
                at = _after_comment(raw, at + 4)
            else:
                out[length] = raw[at]
                at, length = at + 1, length + 1
            continue

        tag_start, name_start = length, at + 1 + closing
        state, name = moves[0, 60], 0
        while at < name_start or (at < size and raw[at] > 32 and raw[at] != 62 and raw[at] != 47):
            if at >= name_start:
                state, name = moves[state, raw[at]], (name * 31 + (raw[at] | 32)) & 1023
            out[length] = raw[at]
            at, length = at + 1, length + 1
        flags, name_end = found[moves[state, 62]], at
        at, length = _copy_attributes(raw, at, out, length, moves, found)
        empty = raw[at - 2] == 47  # as in SVG. A browser would lose the rest of the page to a `<script/>`

        if flags & RAW and not closing:
            end = at if empty else _end_of_raw_text(raw, at, name_start, name_end)
            if flags & TITLE and not empty:
                out[length : length + end - at] = raw[at:end]
                tag_start = length + end - at
            length, at = tag_start, end
        elif not flags & (VOID | OPTIONAL_END | RAW) and not (closing and still_open[name] == 0):
            change = -1 if closing else 1
            still_open[name] += change
            depth += change
            preformatted += change * (flags & PRE != 0)
            if flags & FORMATTING:
                kind = 0
                for i in range(tag_start, length):
                    kind = (kind * 31 + out[i]) & 4095
                formatting, kinds = formatting + change, kinds + (not kinds_seen[kind])
                kinds_seen[kind] = True
        while flags & BLOCK and not preformatted and at < size and raw[at] <= 32:
            at += 1
        options = options + 1 if flags & OPTION else options * (not flags & BLOCK)
        steps += depth + 3 * options
        copies += min(formatting, 3 * kinds) if flags & BLOCK and not closing else 0
        if steps > _MOST_STEPS or copies > _MOST_COPIES:
            return -1
    return length


@njit(cache=True, inline="always")
def _copy_attributes(
    raw: np.ndarray, at: int, out: np.ndarray, length: int, moves: np.ndarray, found: np.ndarray
) -> tuple[int, int]:
    """Read to the end of the tag. Of a link's address only its presence is kept."""
    size, kept = len(raw), 0
    while at < size and raw[at] != 62:
        if raw[at] <= 32 or raw[at] == 47:
            at += 1
            continue
        start, state = at, moves[0, 61]
        while at == start or (at < size and raw[at] > 32 and raw[at] != 61 and raw[at] != 62 and raw[at] != 47):
            state, at = moves[state, raw[at]], at + 1
        flags, end = found[moves[state, 61]], at
        while at < size and raw[at] <= 32:
            at += 1
        if at < size and raw[at] == 61:
            at += 1
            while at < size and raw[at] <= 32:
                at += 1
            if at < size and (raw[at] == 34 or raw[at] == 39):
                quote, at = raw[at], at + 1
                while at < size and raw[at] != quote:
                    at += 1
                at = min(at + 1, size)
            else:
                while at < size and raw[at] > 32 and raw[at] != 62:
                    at += 1
            end = end if flags & LINK else at
        if flags and kept < _MOST_ATTRIBUTES:
            out[length] = 32
            for i in range(end - start):
                out[length + 1 + i] = raw[start + i]
            length, kept = length + 1 + end - start, kept + 1
    if at == size:  # the page was cut inside this tag, and the parser will drop it
        return at, length
    if raw[at - 1] == 47:
        out[length] = 47
        length += 1
    out[length] = 62
    return at + 1, length + 1


@njit(cache=True)
def _after_comment(raw: np.ndarray, at: int) -> int:
    while at < len(raw) and not (raw[at] == 62 and raw[at - 2] == 45 and (raw[at - 1] == 45 or raw[at - 1] == 33)):
        at += 1
    return at + 1


@njit(cache=True)
def _end_of_raw_text(raw: np.ndarray, at: int, name_start: int, name_end: int) -> int:
    """Where the end tag of that name starts."""
    size = name_end - name_start
    while at + size + 2 <= len(raw):
        if raw[at] == 60 and raw[at + 1] == 47:
            same = 0
            while same < size and raw[at + 2 + same] | 32 == raw[name_start + same] | 32:
                same += 1
            if same == size:
                return at
        at += 1
    return len(raw)
