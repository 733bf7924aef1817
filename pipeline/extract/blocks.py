"""Cuts a page into blocks: the lines of text that a browser would show, each with its place in the tree.

A block ends at a block-level tag or a `<br>`. A table row of short cells is one block, and so is a `<pre>`.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from pipeline.extract import lexicon
from pipeline.extract.lexicon import (
    BLOCK,
    BREAK,
    CELL,
    CENTRED,
    HIDDEN,
    IMAGE,
    INHERITED,
    LINK,
    NAMES,
    PRE,
    ROW,
    STYLE,
    VOID,
)

# Columns of `Page.nodes`. Node 0 is the root, and a parent comes before its children.
# PATH hashes the tags and classes down to it, CLASS only the nearest class, and BOX is the nearest block element.
PARENT, FLAGS, PATH, CLASS, BOX = range(5)
# Columns of `Page.blocks`.
START, END, NODE, LINKED, LINKS, TAGS_BEFORE, IMAGES_BEFORE, BREAKS_BEFORE, CELLS = range(9)  # LINKED counts bytes

_LONGEST_CELL = 450  # bytes
_SPACE, _SOFT_SPACE = 1, 2


class Page(NamedTuple):
    text: np.ndarray  # UTF-8. A newline follows each block
    blocks: np.ndarray
    nodes: np.ndarray

    def lines(self, chosen: np.ndarray) -> list[str]:
        text = self.text.tobytes()
        return [text[start:end].decode() for start, end in self.blocks[chosen, :2].tolist()]


def of_markup(markup: np.ndarray) -> Page:
    return Page(*_scan(markup, *lexicon.tags(), *lexicon.values()))


def of_lines(text: str) -> Page:
    """Plain text, as a page whose blocks all hang from the root."""
    data = np.frombuffer(bytearray(f"{text}\n".encode()), np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    blocks = np.zeros((len(ends), CELLS + 1), np.int64)
    blocks[1:, START], blocks[:, END] = ends[:-1] + 1, ends
    return Page(data, blocks, np.zeros((1, BOX + 1), np.int64))


@njit(cache=True)
def _scan(
    markup: np.ndarray, tag_moves: np.ndarray, tag_found: np.ndarray, value_moves: np.ndarray, value_found: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    size, most = len(markup), np.count_nonzero(markup == 60) + 2
    text = np.empty(size + 2, np.uint8)
    nodes, blocks = np.zeros((most, BOX + 1), np.int64), np.zeros((most, CELLS + 1), np.int64)
    at = length = count = node = space = 0  # `count` blocks are finished, and the one after them is being written
    made = 1
    common = -1  # the innermost element that has been open since this block's first character
    new_link = False
    while at < size:
        block = blocks[count]
        if markup[at] != 60:
            flags, before = nodes[node, FLAGS], length
            at, length, space = _copy_text(markup, at, text, block[START], length, space, flags)
            if length > before:
                common = node if before == block[START] else common
                block[NODE] = common
                block[LINKED] += (length - before) * (flags & LINK)
                block[LINKS] += new_link and flags & LINK
                new_link = False
            continue
        if at + 3 < size and markup[at + 1] == 33:  # a comment
            at += 4
            while at < size and not (markup[at] == 62 and markup[at - 1] == 45 and markup[at - 2] == 45):
                at += 1
            at += 1
            continue

        closing = at + 1 < size and markup[at + 1] == 47
        at, flags, name = _read_tag(markup, at + 1 + closing, tag_moves, tag_found, value_moves, value_found)
        if closing:
            flags = nodes[node, FLAGS]
        outer = nodes[nodes[node, PARENT] if closing else node, FLAGS]
        space = space and _SOFT_SPACE
        if flags & (BLOCK | BREAK) and not (flags | outer) & HIDDEN and length > block[START]:
            if not outer & PRE:
                length = _finish(text, length, blocks, count)
                count += length > block[START]
                space = 0
            elif flags & BREAK or text[length - 1] != 10:
                text[length] = 10
                length += 1
        if length == blocks[count, START]:
            blocks[count, TAGS_BEFORE] += 1
            blocks[count, IMAGES_BEFORE] += flags & IMAGE != 0
            blocks[count, BREAKS_BEFORE] += flags & BREAK != 0
        if closing:
            if flags & ROW:
                count = _join_cells(text, blocks, count, nodes, node)
            node = nodes[node, PARENT]
            common = min(common, node)
        elif not flags & VOID:
            nodes[made, PARENT], nodes[made, FLAGS] = node, flags | outer & INHERITED
            nodes[made, PATH] = nodes[node, PATH] * 1_000_003 + name
            nodes[made, CLASS] = name if flags & NAMES else nodes[node, CLASS]
            nodes[made, BOX] = made if flags & BLOCK else nodes[node, BOX]
            new_link |= flags & LINK != 0
            node, made = made, made + 1
    if length > blocks[count, START]:
        length = _finish(text, length, blocks, count)
        count += length > blocks[count, START]
    return text[:length], blocks[:count], nodes[:made]


@njit(cache=True)
def _read_tag(
    markup: np.ndarray,
    at: int,
    tag_moves: np.ndarray,
    tag_found: np.ndarray,
    value_moves: np.ndarray,
    value_found: np.ndarray,
) -> tuple[int, int, int]:
    """The position after the tag, its flags, and a hash of its name and the letters of its first class."""
    size = len(markup)
    state, name = tag_moves[0, 60], 0
    while at < size and markup[at] != 32 and markup[at] != 62:
        state, name = tag_moves[state, markup[at]], name * 31 + markup[at]
        at += 1
    flags = tag_found[tag_moves[state, 62]]
    while at < size and markup[at] == 32:
        state, naming = tag_moves[0, 61], markup[min(at + 1, size - 1)] == 99
        at += 1
        while at + 1 < size and not (markup[at] == 61 and markup[at + 1] == 34):
            state = tag_moves[state, markup[at]]
            at += 1
        attribute = tag_found[tag_moves[state, 61]]
        flags |= attribute & (LINK | HIDDEN)
        at += 2
        start = at
        while at < size and markup[at] != 34:
            at += 1
        state, seen = value_moves[0, 95], 0
        if attribute & NAMES:
            for i in range(start, min(at + 1, size)):
                letter = 97 <= markup[i] | 32 <= 122
                if letter and markup[i] < 97 <= markup[i - 1]:  # camelCase
                    state = value_moves[state, 95]
                    seen |= value_found[state]
                state = value_moves[state, markup[i] if letter else 95]
                seen |= value_found[state]
                naming &= markup[i] != 32
                name = name * 31 + markup[i] if naming and letter else name
            flags |= seen & ~INHERITED | NAMES
        elif attribute & STYLE:
            for i in range(start, at):
                if markup[i] != 32:
                    state = value_moves[state, markup[i]]
                    seen |= value_found[state]
            flags |= seen & (HIDDEN | CENTRED)
        at += 1
    return at + 1, flags, name


@njit(cache=True)
def _copy_text(
    markup: np.ndarray, at: int, text: np.ndarray, start: int, length: int, space: int, flags: int
) -> tuple[int, int, int]:
    """Copy up to the next tag, collapsing white space as a browser does.

    A space that comes from the markup's layout, at a tag or a line end, is soft: it is left out between two wide
    characters.
    """
    size, first = len(markup), at
    while at < size and markup[at] != 60:
        byte = markup[at]
        at += 1
        if flags & HIDDEN:
            continue
        if byte == 38 and at + 2 < size:  # the serialiser writes only &amp; &nbsp; &lt; and &gt;
            letter = markup[at]
            byte = np.uint8(38 if letter == 97 else 32 if letter == 110 else 60 if letter == 108 else 62)
            at += 4 if letter == 97 else 5 if letter == 110 else 3
        elif byte == 0xE3 and at + 1 < size and markup[at] == 0x80 and markup[at + 1] == 0x80 and not flags & PRE:
            byte = np.uint8(32)  # an ideographic space
            at += 2
        if byte <= 32 and not flags & PRE:
            space = max(space, _SOFT_SPACE if byte == 10 or at - 1 == first else _SPACE)
            continue
        if space and length > start:
            wide = byte >= 0xE3 and length - start >= 3 and text[length - 3] >= 0xE3
            if space == _SPACE or not wide:
                text[length] = 32
                length += 1
        text[length] = byte
        length, space = length + 1, 0
    return at, length, space


@njit(cache=True)
def _finish(text: np.ndarray, length: int, blocks: np.ndarray, count: int) -> int:
    """End the block being written. If it is only white space, start it again."""
    while length > blocks[count, START] and text[length - 1] <= 32:
        length -= 1
    if length == blocks[count, START]:
        return length
    text[length] = 10
    blocks[count, END], blocks[count + 1, START] = length, length + 1
    return length + 1


@njit(cache=True)
def _join_cells(text: np.ndarray, blocks: np.ndarray, count: int, nodes: np.ndarray, row: int) -> int:
    """If the row that has just closed holds data, and is no layout, join its cells with tabs."""
    first, later_cell = count, -1
    while first > 0 and blocks[first - 1, NODE] > row:
        first -= 1
        cell = blocks[first, NODE]
        while not nodes[cell, FLAGS] & CELL and cell > row:
            cell = nodes[cell, PARENT]
        if (
            nodes[cell, PARENT] != row
            or cell == later_cell
            or blocks[first, END] - blocks[first, START] > _LONGEST_CELL
        ):
            return count
        later_cell = cell
    if count - first < 2:
        return count
    for other in range(first + 1, count):
        text[blocks[other, START] - 1] = 9
        blocks[first, LINKED] += blocks[other, LINKED]
        blocks[first, LINKS] += blocks[other, LINKS]
    blocks[first, END], blocks[first, NODE], blocks[first, CELLS] = blocks[count - 1, END], row, count - first
    blocks[first + 1] = blocks[count]
    blocks[first + 2 : count + 1] = 0
    return first + 1
