"""Counts lines across documents, in steps that each need only one partition of a shuffle.

1. `occurrences`: a line near an edge of its document gives a key of its letters. A short line, wherever it is, gives
   a key of its letters and its host. A long passage in the middle gives none, so quotations are not even counted.
2. `recurring`: a key recurs if enough different documents have it. Each occurrence carries a sketch of its document,
   so that copies and revisions of one article count once.
3. `store`: `pipeline.trim.cuts` chooses among a document's recurring lines.

None of this depends on a threshold of the filter, so a new threshold changes no text.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit

from pipeline.addresses import address, row_of, split
from pipeline.dedup.minhash import MULTIPLIER, SHINGLE, shingle
from pipeline.sampling import digest, scramble
from pipeline.text import views
from pipeline.text.chars import Chars
from pipeline.trim import cuts
from pipeline.urls import host
from pipeline.workspace.parts import Part

LINE = np.dtype([("key", "u8"), ("sketch", "u8"), ("doc", "i8"), ("line", "i4"), ("on_site", "i4")])
SCHEMA = pa.schema(
    {
        "lines_cut": pa.int32(),
        "characters_left": pa.int32(),
        "bytes_cut": pa.int32(),
        "cut": pa.list_(pa.int32()),  # line numbers
        "keys": pa.list_(pa.uint64()),  # of the recurring lines, which later batches need not count again
    }
)

_KNOWN = -1  # in place of a document, for a key that recurred in an earlier batch
_EDGE = 0.2  # of the document's letters
_SHORTEST_AT_EDGE, _SHORTEST_ON_SITE, _LONGEST_ON_SITE = 3, 8, 50
_LIKELY_MAIN_TEXT = 0.5  # a page of teasers repeats the leads of articles
_DIFFERENT_BITS = 18  # of a sketch's 64. Unrelated texts differ in 32, and texts that share two thirds in 16.
_FIRST_HAN = 0x3400


def occurrences(part: Part, position: int) -> Iterator[np.ndarray]:
    pages = part.outputs["extract"].read(["main_text"])["main_text"].to_numpy() >= _LIKELY_MAIN_TEXT
    for rows, table in part.documents(pages, ["url", "text"], trimmed=False):
        letters = Chars.of(table["text"], views.letters_in_lines())
        hosts = np.array([digest(host(url)) for url in table["url"].to_pylist()], np.uint64)
        row, line, length, outside, hashes = _lines(*letters).T
        sketches = _sketches(*letters)
        keys = scramble(hashes.view(np.uint64))
        at_edge = (length >= _SHORTEST_AT_EDGE) & (outside <= _EDGE * letters.lengths[row])
        short = (length >= _SHORTEST_ON_SITE) & (length <= _LONGEST_ON_SITE)
        chosen = np.concatenate([np.flatnonzero(at_edge), np.flatnonzero(short)])
        block = np.empty(len(chosen), LINE)
        block["on_site"] = np.arange(len(chosen)) >= at_edge.sum()
        block["key"] = np.where(block["on_site"], keys[chosen] ^ hosts[row[chosen]], keys[chosen])
        block["sketch"], block["doc"], block["line"] = (
            sketches[row[chosen]],
            address(position, rows[row[chosen]]),
            line[chosen],
        )
        yield block


def known(part: Part) -> Iterator[np.ndarray]:
    """What a part of an earlier batch brings to the count. Its text is not read."""
    keys = np.unique(pc.list_flatten(part.outputs["trim"].read(["keys"])["keys"]).to_numpy())
    block = np.zeros(len(keys), LINE)
    block["key"], block["doc"] = keys, _KNOWN
    yield block


def recurring(rows: np.ndarray, fewest: int) -> np.ndarray:
    keys, counts = np.unique(rows["key"], return_counts=True)
    earlier = rows["key"][rows["doc"] == _KNOWN]
    rows = rows[np.isin(rows["key"], np.union1d(keys[counts >= fewest], earlier)) & (rows["doc"] != _KNOWN)]
    rows = rows.take(np.lexsort((rows["sketch"], rows["key"])))  # by content, so that the order of files has no say
    keys, starts, group = np.unique(rows["key"], return_index=True, return_inverse=True)
    different = _count_different(np.ascontiguousarray(rows["sketch"]), np.append(starts, len(rows)), fewest)
    return rows[((different == fewest) | np.isin(keys, earlier))[group]]


def store(part: Part, found: np.ndarray) -> int:
    """Write the part's cuts, row for row. Returns the number of lines cut."""
    count = part.outputs["extract"].required_manifest()["records"]
    of_row = dict(split(found, row_of(found["doc"])))
    wanted = np.zeros(count, bool)
    wanted[list(of_row)] = True
    columns: dict[str, list[object]] = {name: [None] * count for name in SCHEMA.names}
    for rows, table in part.documents(wanted, ["text"], trimmed=False):
        left = {}
        for row, text in zip(rows.tolist(), table["text"].to_pylist(), strict=True):
            own, lines = of_row[row].tolist(), text.split("\n")
            at_edges, on_site = ([line for *_, line, kind in own if kind == of_site] for of_site in (0, 1))
            columns["keys"][row] = sorted({key for key, *_ in own})
            if cut := cuts.choose(lines, at_edges, on_site):
                left[row] = cuts.without(lines, cut)
                columns["cut"][row], columns["lines_cut"][row] = cut, len(cut)
                columns["bytes_cut"][row] = len(text.encode()) - len(left[row].encode())
        for row, letters in zip(left, Chars.of(list(left.values()), views.letters()).lengths.tolist(), strict=True):
            columns["characters_left"][row] = letters
    table = pa.table(columns, schema=SCHEMA)
    part.outputs["trim"].write(SCHEMA, [table])
    part.outputs["trim"].commit()
    return pc.sum(table["lines_cut"], min_count=0).as_py()


@njit(cache=True)
def _lines(codes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """For each line that has a Han character: its row, number, length, distance from the nearer edge, and hash.

    Lines of code and of figures are alike in many documents, and have none.
    """
    found = np.empty(((codes == 10).sum() + len(offsets), 5), np.int64)
    count = 0
    for row in range(len(offsets) - 1):
        first, end = offsets[row], offsets[row + 1]
        start, number, highest = first, 0, 0
        for at in range(first, end + 1):
            if at < end and codes[at] != 10:
                highest = max(highest, codes[at])
                continue
            if highest >= _FIRST_HAN:
                hashed = np.int64(shingle(codes, start, at - start))
                found[count] = row, number, at - start, min(start - first, end - at), hashed
                count += 1
            start, number, highest = at + 1, number + 1, 0
    return found[:count]


@njit(cache=True)
def _sketches(codes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """One-permutation MinHash with a bit for each of 64 bins. Two differ in (1 - Jaccard) / 2 of their bits."""
    sketches = np.zeros(len(offsets) - 1, np.uint64)
    lowest = np.empty(64, np.uint64)
    for row in range(len(sketches)):
        lowest[:] = np.uint64(0xFFFFFFFFFFFFFFFF)
        for at in range(offsets[row], offsets[row + 1] - SHINGLE + 1):
            h = shingle(codes, at, SHINGLE)
            h = (h ^ h >> np.uint64(32)) * np.uint64(MULTIPLIER)
            place = h >> np.uint64(58)
            lowest[place] = min(lowest[place], h)
        for place in range(64):
            sketches[row] |= (lowest[place] >> np.uint64(32) & np.uint64(1)) << np.uint64(place)
    return sketches


@njit(cache=True)
def _count_different(sketches: np.ndarray, bounds: np.ndarray, most: int) -> np.ndarray:
    """For each group, how many sketches differ from all that were counted before them, up to `most`."""
    counts = np.zeros(len(bounds) - 1, np.int64)
    counted = np.empty(min(most, len(sketches)), np.uint64)
    for group in range(len(counts)):
        for sketch in sketches[bounds[group] : bounds[group + 1]]:
            for other in counted[: counts[group]]:
                unlike, bits = sketch ^ other, 0
                while unlike:
                    unlike, bits = unlike & (unlike - np.uint64(1)), bits + 1
                if bits < _DIFFERENT_BITS:
                    break
            else:
                counted[counts[group]] = sketch
                counts[group] += 1
                if counts[group] == most:
                    break
    return counts
