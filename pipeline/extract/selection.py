"""The fitted models that choose among a page's blocks. fitting/extractor.py makes their weights."""

import re
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from pipeline.extract import features, lexicon, wording
from pipeline.extract.blocks import Page
from pipeline.extract.features import page_features
from pipeline.extract.forest import Forest
from pipeline.extract.networks import Networks
from pipeline.text import views

# A block that the first model all but rules out is spared the second.
WORTH_A_SECOND_LOOK = 0.005

# Replies are main text in a thread and not under an article, and the two can look alike.
_THREAD_TITLE = re.compile(
    r"论坛|論壇|社区|社區|[^酒网]吧\b|问答|問答|讨论|討論|bbs|forum|discuz|community", re.IGNORECASE
)
_THREAD_URL = re.compile(r"bbs|forum|thread|topic|discuss|question|community|club|/[td]/", re.IGNORECASE)
_MODELS: dict[str, Any] = {"first": Forest, "second": Networks, "whole": Forest}


class Described:
    """A page with what can be counted on it before any model is applied."""

    def __init__(self, page: Page, title: str = "", url: str = "") -> None:
        folded = views.folded()[np.frombuffer(title[:200].encode("utf-32-le"), np.uint32)]
        folded = folded[folded != views.SKIP]
        self.page, self.title, self._title_size = page, title, len(folded)
        self.signs_of_thread = bool(_THREAD_TITLE.search(title)) + bool(_THREAD_URL.search(url))
        self.counts, self.pairs, self.bounds = wording.count(
            page.text, page.blocks, folded, wording.KINDS, views.folded(), *lexicon.phrases()
        )

    def first_features(self, pair_weights: np.ndarray) -> np.ndarray:
        tree = self.page.blocks, self.page.nodes, self.counts
        scores = wording.score_pairs(self.pairs, self.bounds, pair_weights)
        own = features.own(*tree, scores, self._title_size, self.signs_of_thread)
        return self.with_surroundings(own, features.prose(*tree, own))[0]

    def with_surroundings(self, x: np.ndarray, belief: np.ndarray) -> tuple[np.ndarray, int]:
        """`x` with more columns, and the block that is the headline."""
        arguments = self.page.blocks, self.page.nodes, self.counts, x, belief
        head = features.headline(*arguments)
        return np.concatenate([x, features.surroundings(*arguments, head)], axis=1), head


def blend(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return 0.25 * first + 0.75 * second


class Belief(NamedTuple):
    blocks: np.ndarray  # the probability that each is main text
    headline: int  # a block, or -1
    page: float  # the probability that the page has any main text


@dataclass(frozen=True)
class Selector:
    pair_weights: np.ndarray
    first: Forest
    second: Networks
    whole: Forest

    def believe(self, page: Described) -> Belief:
        x = page.first_features(self.pair_weights)
        belief = self.first.probability(x)
        x, head = page.with_surroundings(x, belief)
        doubtful = belief > WORTH_A_SECOND_LOOK
        belief[doubtful] = blend(belief[doubtful], self.second.probability(x[doubtful]))
        return Belief(belief, head, float(self.whole.probability(page_features(x, belief, head))[0]))

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        return {f"{name}.{f}.{part}": array for f in _MODELS for part, array in getattr(self, f)._asdict().items()}


@cache
def shipped(name: str) -> Selector:
    """`html` or `plain`."""
    with (resources.files(__package__) / "weights.npz").open("rb") as file, np.load(file) as arrays:
        models: Any = (kind(*(arrays[f"{name}.{f}.{part}"] for part in kind._fields)) for f, kind in _MODELS.items())
        return Selector(arrays["pair_weights"].astype(np.float32), *models)
