"""Describes each block by numbers: its own, and those of its surroundings in the tree and on the page.

`surroundings` is run twice: first weighing blocks by how much they look like prose, then by the first model's belief.
"""

import numpy as np
from numba import njit

from pipeline.extract.blocks import (
    BOX,
    BREAKS_BEFORE,
    CELLS,
    CLASS,
    END,
    FLAGS,
    IMAGES_BEFORE,
    LINKED,
    LINKS,
    NODE,
    PARENT,
    PATH,
    START,
    TAGS_BEFORE,
)
from pipeline.extract.lexicon import FIRST_HINT, H1, HEADING, HINT, HINTS, PHRASE, PRE
from pipeline.extract.wording import (
    CHARACTERS,
    COLONS,
    COMMAS,
    COPIES,
    DATES,
    DIGITS,
    EARLIER_COPIES,
    ELLIPSIS,
    ENDING,
    HAN,
    LATIN,
    LEGAL_PHRASES,
    OPENING,
    PHRASES,
    SEPARATORS,
    STOPS,
    TITLE_PAIRS,
    groups,
)

_TAG_BITS = (1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 14)  # from PRE to CAPTION, PARAGRAPH and CELL
_PHRASE_KINDS = len(PHRASE)
_TITLE_HINT, _FORUM = HINT["title"], PHRASE["forum"]
_TAILS = PHRASE["credit"] | PHRASE["copyright"] | PHRASE["related"] | PHRASE["share"] | PHRASE["comment"]
_LEVELS = 3
_FAR = 20  # steps up the tree to a hint that no ancestor has

# The first columns of `own`. Those before `_SHARED` are also given for the blocks before and after.
LENGTH, LINK_SHARE, WORDING, LAST, _DATED, _GAP, _TAIL, _SHARED = range(8)
_TITLE_SHARE = _SHARED + 12
OWN = _SHARED + 19 + len(_TAG_BITS) + _PHRASE_KINDS + HINTS + 2 * _SHARED
SURROUNDING = 26 + 2 * 9 + 6 * _LEVELS


@njit(cache=True)
def own(
    blocks: np.ndarray, nodes: np.ndarray, counts: np.ndarray, wording: np.ndarray, title_size: int, thread: int
) -> np.ndarray:
    steps_to_hint = np.full((len(nodes), HINTS), _FAR, np.uint8)
    for node in range(1, len(nodes)):
        for hint in range(HINTS):
            above = min(steps_to_hint[nodes[node, PARENT], hint] + (nodes[node, BOX] == node), _FAR)
            steps_to_hint[node, hint] = 0 if nodes[node, FLAGS] >> FIRST_HINT + hint & 1 else above

    x = np.zeros((len(blocks), OWN), np.float32)
    for row in range(len(blocks)):
        size, node = max(counts[row, CHARACTERS], 1), blocks[row, NODE]
        values = (
            np.float64(size),
            blocks[row, LINKED] / max(blocks[row, END] - blocks[row, START], 1),
            wording[row],
            np.float64(counts[row, ENDING]),
            np.float64(counts[row, DATES]),
            np.float64(blocks[row, TAGS_BEFORE]),
            np.float64(counts[row, PHRASES] & _TAILS != 0),
            counts[row, HAN] / size,
            counts[row, DIGITS] / size,
            counts[row, LATIN] / size,
            counts[row, SEPARATORS] / size,
            counts[row, COLONS] / size,
            (counts[row, COMMAS] + counts[row, STOPS]) / size,
            np.float64(counts[row, COMMAS]),
            np.float64(counts[row, STOPS]),
            np.float64(counts[row, OPENING]),
            np.float64(counts[row, COPIES]),
            np.float64(counts[row, EARLIER_COPIES]),
            counts[row, TITLE_PAIRS] / size,
            min(counts[row, TITLE_PAIRS] / max(title_size, 1), 1.0),
            np.float64(blocks[row, LINKS]),
            np.float64(blocks[row, IMAGES_BEFORE]),
            np.float64(blocks[row, BREAKS_BEFORE]),
            np.float64(blocks[row, CELLS]),
            np.float64(thread),
            counts[row, LEGAL_PHRASES] / (size + 30),
        )
        at = _put(x, row, 0, values)
        flags = nodes[node, FLAGS] | nodes[nodes[node, BOX], FLAGS]
        for bit in _TAG_BITS:
            x[row, at], at = flags >> bit & 1, at + 1
        for bit in range(_PHRASE_KINDS):
            x[row, at], at = counts[row, PHRASES] >> bit & 1, at + 1
        for hint in range(HINTS):
            x[row, at], at = steps_to_hint[node, hint], at + 1
    for row in range(1, len(blocks)):
        for column in range(_SHARED):
            x[row, OWN - 2 * _SHARED + column] = x[row - 1, column]
            x[row - 1, OWN - _SHARED + column] = x[row, column]
    return x


@njit(cache=True)
def prose(blocks: np.ndarray, nodes: np.ndarray, counts: np.ndarray, x: np.ndarray) -> np.ndarray:
    """A first belief in each block, by rule: unlinked, punctuated and not a stock phrase."""
    belief = np.zeros(len(blocks))
    for row in range(len(blocks)):
        marks = counts[row, COMMAS] + counts[row, STOPS] + 2 * (nodes[blocks[row, NODE], FLAGS] & PRE != 0)
        unlinked = max(1 - 1.5 * x[row, LINK_SHARE], 0)
        belief[row] = unlinked * min(0.1 + 0.3 * marks, 1) / (1 + np.exp(-x[row, WORDING] - 1))
    return belief


@njit(cache=True)
def headline(blocks: np.ndarray, nodes: np.ndarray, counts: np.ndarray, x: np.ndarray, belief: np.ndarray) -> int:
    """The block that is most like the `<title>` or is a top heading, shortly before the main text; or -1."""
    mass = belief * counts[:, CHARACTERS]
    before = np.cumsum(mass) - mass
    total = mass.sum() + 1
    start = np.searchsorted(before + mass, 0.1 * total)
    best, best_score = -1, 1.0
    for row in range(len(blocks)):
        size, node = counts[row, CHARACTERS], blocks[row, NODE]
        if 2 <= size <= 120:
            flags = nodes[node, FLAGS] | nodes[nodes[node, BOX], FLAGS]
            shared = min(counts[row, TITLE_PAIRS], 40)
            likeness = min((shared + 1) / min(size, 40), 1) ** 3 * shared
            marked = 2.0 if flags & H1 else 1.0 if flags & (HEADING | _TITLE_HINT) else 0.0
            score = likeness * (1 + marked) + (min(size, 12) if flags & H1 else marked * min(size, 12) / 8)
            score *= (1 - 0.7 * x[row, LINK_SHARE]) * (1 - before[row] / total) ** 2 / (1 + abs(start - row) / 15)
            if score > best_score:
                best, best_score = row, score
    return best


@njit(cache=True)
def surroundings(
    blocks: np.ndarray, nodes: np.ndarray, counts: np.ndarray, x: np.ndarray, belief: np.ndarray, head: int
) -> np.ndarray:
    n = len(blocks)
    size = counts[:, CHARACTERS].astype(np.float64)
    mass, linked = belief * size, x[:, LINK_SHARE] * size
    total = mass.sum() + 1
    # Running sums, so that any stretch of blocks, and so any element, is a subtraction.
    masses, sizes, links, beliefs = _running(mass), _running(size), _running(linked), _running(belief)
    tails = _running((counts[:, PHRASES] & _TAILS != 0) * (1 - belief))
    forums = _running((counts[:, PHRASES] & _FORUM != 0) * 1.0)
    first, last, wider = _spans(blocks, nodes)

    # The core is the element that most directly holds the most believed text.
    held, holder = np.zeros(len(nodes)), np.empty(n, np.int64)
    for row in range(n):
        node = blocks[row, NODE]
        holder[row] = node if last[node] - first[node] > 1 else wider[node]
        held[holder[row]] += mass[row]
        held[wider[holder[row]]] += 0.3 * mass[row] * (holder[row] > 0)
    core = held.argmax()

    # Blocks of one style share a path of tags and classes, as the paragraphs of an article or a thread's posts do.
    style = groups(nodes[:, PATH][nodes[:, BOX][blocks[:, NODE]]])
    # A question and its replies often differ in path, and share only the class of their bodies.
    kind = groups(nodes[:, CLASS][nodes[:, BOX][blocks[:, NODE]]])
    by_style, by_kind = np.zeros((n, 9)), np.zeros((n, 9))
    for row in range(n):
        _add(by_style, style, row, counts, belief[row], linked[row])
        _add(by_kind, kind, row, counts, belief[row], linked[row])

    sure_before, sure_after = np.full(n, -1000), np.full(n, n + 1000)
    for row in range(1, n):
        sure_before[row] = row - 1 if belief[row - 1] > 0.5 and size[row - 1] > 20 else sure_before[row - 1]
        back = n - 1 - row
        sure_after[back] = back + 1 if belief[back + 1] > 0.5 and size[back + 1] > 20 else sure_after[back + 1]

    out = np.zeros((n, SURROUNDING), np.float32)
    for row in range(n):
        s, top, low, high = style[row], max(head, 0), max(row - 4, 0), min(row + 5, n)
        inside_core = min(max(row, first[core]), last[core])
        position = (
            belief[row],
            belief[row - 1] if row else 0.0,
            belief[row + 1] if row + 1 < n else 0.0,
            (masses[row] - masses[low]) / (sizes[row] - sizes[low] + 1),
            (masses[high] - masses[row + 1]) / (sizes[high] - sizes[row + 1] + 1),
            (links[high] - links[low]) / (sizes[high] - sizes[low] + 1),
            np.float64(min(row - sure_before[row], 50)),
            np.float64(min(sure_after[row] - row, 50)),
            mass[row] / total,
            masses[row] / total,
            1 - masses[row + 1] / total,
            np.float64(row - head) if head >= 0 else 5.0,
            (masses[row] - masses[top]) / total,
            (links[row] - links[top]) * (head >= 0),
            tails[row] - tails[min(first[core], row)],
            np.float64(min(row - first[core], 0) + max(row + 1 - last[core], 0)),
            sizes[row] - sizes[inside_core],
            held[holder[row]] / (held[core] + 1),
            held[core] / total,
            np.float64(first[holder[row]] <= head < last[holder[row]]),
        )
        likeness = (
            np.float64(row > 0 and style[row - 1] == s) + 2 * (row + 1 < n and style[row + 1] == s),
            np.float64(row - first[holder[row]]),
            np.float64(last[holder[row]] - 1 - row),
            forums[high] - forums[low],
            forums[n] / (n + 20),
            total,
        )
        at = _put(out, row, _put(out, row, 0, position), likeness)
        at = _put(out, row, at, _of_group(by_style, s, belief[row], total))
        at = _put(out, row, at, _of_group(by_kind, kind[row], belief[row], total))
        node = holder[row]
        for _ in range(_LEVELS):
            a, b = first[node], last[node]
            level = (
                (masses[b] - masses[a]) / total,
                (masses[b] - masses[a] - mass[row] + 1) / (sizes[b] - sizes[a] - size[row] + 4),
                (links[b] - links[a]) / (sizes[b] - sizes[a] + 1),
                (beliefs[b] - beliefs[a]) / (b - a),
                (sizes[b] - sizes[a]) / (b - a),
                np.float64(a <= first[core] and last[core] <= b),
            )
            at, node = _put(out, row, at, level), wider[node]
    return out


@njit(cache=True, inline="always")
def _add(sums: np.ndarray, group: np.ndarray, row: int, counts: np.ndarray, belief: float, linked: float) -> None:
    size = np.float64(counts[row, CHARACTERS])
    values = (
        1.0,
        belief * size,
        size,
        linked,
        belief,
        np.float64(counts[row, ENDING] == ELLIPSIS),
        np.float64(row == 0 or group[row - 1] != group[row]),  # a new run of the group's blocks
        np.float64(counts[row, COPIES] > 1),
        np.float64(counts[row, DIGITS]),
    )
    for column in range(len(values)):
        sums[group[row], column] += values[column]


@njit(cache=True, inline="always")
def _of_group(sums: np.ndarray, group: int, belief: float, total: float) -> tuple[float, ...]:
    members, size = sums[group, 0], sums[group, 2] + 1
    return (
        members,
        sums[group, 1] / total,
        size / members,
        sums[group, 3] / size,
        (sums[group, 4] - belief + 0.25) / (members - 0.5),  # the others' belief
        sums[group, 5] / members,
        sums[group, 6],
        sums[group, 7] / members,
        sums[group, 8] / size,
    )


@njit(cache=True)
def _spans(blocks: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each element: its first block, the one after its last, and its nearest ancestor that holds more blocks."""
    first, last = np.full(len(nodes), len(blocks)), np.zeros(len(nodes), np.int64)
    for row in range(len(blocks)):
        node = blocks[row, NODE]
        first[node], last[node] = min(first[node], row), row + 1
    for node in range(len(nodes) - 1, 0, -1):
        parent = nodes[node, PARENT]
        first[parent], last[parent] = min(first[parent], first[node]), max(last[parent], last[node])
    wider = np.zeros(len(nodes), np.int64)
    for node in range(1, len(nodes)):
        parent = nodes[node, PARENT]
        wider[node] = parent if last[parent] - first[parent] > last[node] - first[node] else wider[parent]
    return first, last, wider


@njit(cache=True)
def _running(values: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(values) + 1)
    for i in range(len(values)):
        sums[i + 1] = sums[i] + values[i]
    return sums


@njit(cache=True, inline="always")
def _put(x: np.ndarray, row: int, at: int, values: tuple[float, ...]) -> int:
    for i in range(len(values)):
        x[row, at + i] = values[i]
    return at + len(values)


@njit(cache=True)
def page_features(x: np.ndarray, belief: np.ndarray, head: int) -> np.ndarray:
    """One row that sums up the believed blocks: their features' means, and how they lie on the page."""
    mass = belief * x[:, LENGTH]
    total = mass.sum() + 1e-3
    out = np.zeros((1, x.shape[1] + 9), np.float32)
    runs = run = longest = 0.0
    for row in range(len(x)):
        if belief[row] > 0.02:
            for column in range(x.shape[1]):
                out[0, column] += x[row, column] * mass[row] / total
        runs += belief[row] > 0.3 and run == 0
        run = run + mass[row] if belief[row] > 0.3 else 0.0
        longest = max(longest, run)
    sizes = x[:, LENGTH].sum() + 1.0
    summary = (
        (mass * belief).sum() / total,
        belief.max(),
        total / sizes,
        (x[:, LINK_SHARE] * x[:, LENGTH]).sum() / sizes,
        runs,
        longest / total,
        belief.mean(),
        np.float64(x[head, _TITLE_SHARE]) if head >= 0 else -1.0,
        np.float64(x[head, LENGTH]) if head >= 0 else -1.0,
    )
    _put(out, 0, x.shape[1], summary)
    return out
