"""Interpolated modified Kneser-Ney over characters, written as ARPA.

It follows KenLM's `lmplz --prune 0 0 1`, which is a program that pip does not bring.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.text.chars import Chars

UNKNOWN, START, END = range(3)
_FALLBACK_DISCOUNTS = np.array([0, 0.5, 1, 1.5])
_PRUNED_FROM = 3  # n-grams of this order and above are left out if they occur once


@dataclass
class Grams:
    """The distinct n-grams of one order. An n-gram is known by its index here."""

    context: np.ndarray  # the n-gram less its last word, in the order below
    suffix: np.ndarray  # the n-gram less its first word, in the order below
    word: np.ndarray  # its last word
    count: np.ndarray
    opens: np.ndarray  # whether it starts with <s>


def write_arpa(texts: Chars, order: int, path: Path) -> list[int]:
    """Each text is a sentence. Returns the number of n-grams written for each order."""
    characters = np.flatnonzero(np.bincount(texts.codes))
    words = pa.array(["<unk>", "<s>", "</s>", *map(chr, characters)], pa.large_string())
    orders = _count(np.searchsorted(characters, texts.codes) + 3, texts.offsets, len(words), order)
    kept = [(grams.count > 1) | (n < _PRUNED_FROM) for n, grams in enumerate(orders, 1)]
    probabilities, backoffs = _estimate(orders, kept)

    sizes = [int(mask.sum()) for mask in kept]
    with path.open("wb") as file:
        file.write(("\\data\\\n" + "".join(f"ngram {n}={size}\n" for n, size in enumerate(sizes, 1))).encode())
        names = words
        for n, (grams, mask) in enumerate(zip(orders, kept, strict=True)):
            if n:
                context = (np.cumsum(kept[n - 1]) - 1)[grams.context[mask]]
                names = _join(" ", names.take(context), words.take(grams.word[mask]))
            columns = [_logarithms(probabilities[n][mask]), names]
            if n + 1 < order:
                columns.append(_logarithms(backoffs[n + 1][mask]))
            file.write(f"\n\\{n + 1}-grams:\n".encode())
            lines = pa.LargeListArray.from_arrays([0, sizes[n]], _join("\t", *columns))
            file.write(pc.binary_join(lines, pa.scalar("\n", pa.large_string()))[0].as_buffer())
            file.write(b"\n")
        file.write(b"\n\\end\\\n")
    return sizes


def _count(words: np.ndarray, offsets: np.ndarray, size: int, order: int) -> list[Grams]:
    stream = np.insert(words, np.repeat(offsets, 2)[1:-1], np.tile([START, END], len(offsets) - 1))
    every, nothing = np.arange(size), np.zeros(size, np.int64)
    orders = [Grams(nothing, nothing, every, np.bincount(stream, minlength=size), every == START)]
    ending_at = stream  # the index of the n-gram that ends at each position, or -1 if it would cross a start
    for _ in range(order - 1):
        at = np.flatnonzero((ending_at[:-1] >= 0) & (stream[1:] != START)) + 1
        keys, index, count = np.unique(ending_at[at - 1] * size + stream[at], return_inverse=True, return_counts=True)
        suffix = np.empty(len(keys), np.int64)
        suffix[index] = ending_at[at]
        orders.append(Grams(keys // size, suffix, keys % size, count, orders[-1].opens[keys // size]))
        ending_at = np.full(len(stream), -1)
        ending_at[at] = index
    return orders


def _estimate(orders: list[Grams], kept: list[np.ndarray]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """For each order, the probability of each n-gram and the back-off weight of each context."""
    probabilities: list[np.ndarray] = []
    backoffs = []
    below = np.array([1 / (len(orders[0].word) - 1)])  # uniform over every word but <s>
    for n, grams in enumerate(orders):
        counts = grams.count
        if n + 1 < len(orders):  # below the top order, count the distinct words that come before
            counts = np.where(grams.opens, counts, np.bincount(orders[n + 1].suffix, minlength=len(counts)))
        if n == 0:
            counts[START] = 0
        discounted = np.where(kept[n], counts - _discounts(counts)[np.minimum(counts, 3)], 0)
        total = np.maximum(np.bincount(grams.context, counts, len(below)), 1)
        backoff = 1 - np.bincount(grams.context, discounted, len(below)) / total
        below = discounted / total[grams.context] + backoff[grams.context] * below[grams.suffix]
        probabilities.append(below)
        backoffs.append(backoff)
    probabilities[0][START] = 1
    return probabilities, backoffs


def _discounts(counts: np.ndarray) -> np.ndarray:
    """For counts of 0, 1, 2, and 3 or more (Chen and Goodman). A tiny corpus gets `lmplz`'s fallback."""
    having = np.bincount(np.minimum(counts, 5), minlength=6)
    if not having[1:4].all():
        return _FALLBACK_DISCOUNTS
    k = np.arange(1, 4)
    discounts = k - (k + 1) * having[1] / (having[1] + 2 * having[2]) * having[k + 1] / having[k]
    return np.array([0, *discounts]) if (discounts > 0).all() else _FALLBACK_DISCOUNTS


def _logarithms(values: np.ndarray) -> pa.Array:
    return pa.array(np.log10(values).astype(np.float32)).cast(pa.large_string())


def _join(separator: str, *columns: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*columns, pa.scalar(separator, pa.large_string()))
