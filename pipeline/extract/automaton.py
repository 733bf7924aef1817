"""Keyword matching that a numba kernel can do one byte at a time, which no library's matcher allows."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Automaton(NamedTuple):
    """Aho-Corasick as a table. After `state = moves[state, byte]`, `found[state]` has the flags of what ends there."""

    moves: np.ndarray
    found: np.ndarray


def build(keywords: Iterable[tuple[str, int]]) -> Automaton:
    """From lower-case keywords and their flags. Matching ignores the case of ASCII letters."""
    children: list[dict[int, int]] = [{}]
    found = [0]
    for keyword, flags in keywords:
        state = 0
        for byte in keyword.encode():
            state = children[state].setdefault(byte, len(children))
            if state == len(children):
                children.append({})
                found.append(0)
        found[state] |= flags

    moves = np.zeros((len(children), 256), np.uint16)
    waiting = deque([(0, 0)])
    while waiting:
        state, fallback = waiting.popleft()
        moves[state] = moves[fallback]
        found[state] |= found[fallback]
        for byte, child in children[state].items():
            waiting.append((child, int(moves[state, byte])))
            moves[state, byte] = child
    moves[:, ord("A") : ord("Z") + 1] = moves[:, ord("a") : ord("z") + 1]
    return Automaton(moves, np.array(found, np.int64))
