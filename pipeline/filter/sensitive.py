"""How densely a text uses the words of gambling, pornography and fraud spam, or the user's own terms."""

import tomllib
from collections import Counter
from functools import cache, lru_cache
from importlib import resources

import numpy as np
from ahocorasick_rs import AhoCorasick, MatchKind

from pipeline.text import views
from pipeline.text.chars import Chars

Terms = tuple[tuple[str, float], ...]

# A short text is treated as this long, so that one term in it is not a high density.
_SHORTEST = 500


@cache
def shipped_terms() -> Terms:
    groups = tomllib.loads((resources.files(__package__) / "terms.toml").read_text("utf-8"))
    return tuple((term, group["weight"]) for group in groups.values() for term in group["terms"].split())


@lru_cache(maxsize=2)
def _matcher(terms: Terms) -> tuple[AhoCorasick, list[float]]:
    folded = Chars.of([term for term, _ in terms], views.letters()).strings()
    weights = {term: weight for term, (_, weight) in zip(folded, terms, strict=True) if term}
    return AhoCorasick(list(weights), matchkind=MatchKind.LeftmostLongest), list(weights.values())


def density(letters: Chars, terms: Terms) -> np.ndarray:
    """The terms' weight, over the square root of the length in thousands of characters.

    A term that occurs n times counts √n times, so an article's one subject weighs less than a spread of terms, and
    a text scores the same as the text twice over.
    """
    result = np.zeros(len(letters.lengths))
    if terms:
        automaton, weights = _matcher(terms)
        for row, text in enumerate(letters.strings()):
            hits = Counter(term for term, _, _ in automaton.find_matches_as_indexes(text))
            weight = sum(weights[term] * count**0.5 for term, count in hits.items())
            result[row] = max(weight, 0) / (max(len(text), _SHORTEST) / 1000) ** 0.5
    return result
