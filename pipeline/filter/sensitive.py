"""How densely a text uses the words of gambling, pornography and fraud spam."""

import tomllib
from collections import Counter
from functools import cache
from importlib import resources

import numpy as np
from ahocorasick_rs import AhoCorasick, MatchKind

from pipeline.text import views
from pipeline.text.chars import Chars

# A short text is treated as this long, so that one term in it is not a high density.
_SHORTEST = 500


@cache
def _terms() -> tuple[AhoCorasick, list[float]]:
    groups = tomllib.loads((resources.files(__package__) / "terms.toml").read_text("utf-8"))
    weights = {term: group["weight"] for group in groups.values() for term in group["terms"].split()}
    folded = list(Chars.of(list(weights), views.letters()).strings())
    return AhoCorasick(folded, matchkind=MatchKind.LeftmostLongest), list(weights.values())


def density(letters: Chars) -> np.ndarray:
    """The terms' weight, over the square root of the length in thousands of characters.

    A term that occurs n times counts √n times, so an article's one subject weighs less than a spread of terms, and
    a text scores the same as the text twice over.
    """
    automaton, weights = _terms()
    result = np.zeros(len(letters.lengths))
    for row, text in enumerate(letters.strings()):
        hits = Counter(term for term, _, _ in automaton.find_matches_as_indexes(text))
        weight = sum(weights[term] * count**0.5 for term, count in hits.items())
        result[row] = max(weight, 0) / (max(len(text), _SHORTEST) / 1000) ** 0.5
    return result
