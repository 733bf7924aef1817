"""ERNIE 2.0: how does a clause bear on the one before? The connective gives the label, and is then deleted."""

import re

import numpy as np

from training.encoders.objective import Corpus, Example, Objective

CONNECTIVES = {
    "cause": "因此 因而 所以 于是 於是 从而 從而",
    "condition": "如果 假如 倘若 只要 除非 一旦",
    "progression": "而且 并且 並且 甚至 况且 況且 此外",
    "contrast": "但是 可是 然而 不过 不過 但",
}
_BETWEEN = [re.compile(f"(?<=[，。；！？])(?:{words.replace(' ', '|')})，?") for words in CONNECTIVES.values()]
# The first half of a pair such as 虽然……但是 would give the label away.
_OPENING = re.compile("因[为為]|由[于於]|[虽雖]然|[尽儘]管|不[仅僅但]")
_SEARCHED, _TRIES, _SHORTEST = 4096, 4, 6


class Discourse(Objective):
    classes = len(CONNECTIVES)
    reads = "pooled"

    def make(self, corpus: Corpus, number: int, rng: np.random.Generator) -> Example:
        """The class is drawn first, so that all are about as frequent. If none is found, the example has no label."""
        answer, half = int(rng.integers(self.classes)), (corpus.length - 3) // 2
        passage = corpus.passage(number, _SEARCHED)
        for _ in range(_TRIES):
            if found := list(_BETWEEN[answer].finditer(passage.text, _SHORTEST, len(passage) - _SHORTEST)):
                start, end = found[rng.integers(len(found))].span()
                first = passage[max(0, start - half) : start]
                for opening in reversed(list(_OPENING.finditer(first.text))):
                    first = first.without(*opening.span())
                example = corpus.example(first, passage[end : end + half].whole())
                example.answer = answer
                return example
            passage = corpus.other(None, _SEARCHED, rng)
        return super().make(corpus, number, rng)
