"""How perplexity becomes a chance of being kept, and which documents KenLM leaves in doubt.

The curve is set by held-out reference text and not by the batch, so clean input is not thinned and batches compare.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pipeline.sampling import draw
from pipeline.settings.sections import Perplexity

FEWEST_IN_SOURCE = 30
_BUCKET_ENDS, _BUCKET_CHANCES = (30, 60), (1, 0.6, 0.1)  # WenJin's, by percentile
_DEVIATIONS = 2  # of the judged perplexity from KenLM's estimate of it, within which a document is in doubt

Scores = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Calibration:
    """What is normal, and a line in logarithms that estimates the judged perplexity from KenLM's alone."""

    percentiles: list[float]
    say: float  # the GPT's. One that predicts held-out text worse than KenLM has half, and would miss much alone
    slope: float
    intercept: float
    deviation: float

    @classmethod
    def fit(cls, scores: Scores, sources: np.ndarray) -> Calibration:
        say = 1.0 if np.median(scores["gpt_perplexity"]) < np.median(scores["kenlm_perplexity"]) else 0.5
        x, y = np.log(scores["kenlm_perplexity"]), np.log(_pooled(scores, say))
        # KenLM knows the easiest passages almost by heart, and those say nothing of the ones near the threshold.
        hard = x >= np.median(x)
        slope, intercept = np.linalg.lstsq(np.c_[x, np.ones(len(x))][hard], y[hard])[0]
        line = (round(float(value), 4) for value in (slope, intercept, np.std((y - slope * x)[hard])))
        return cls(percentiles(np.exp(y) / scores["genre_allowance"], sources), say, *line)

    def estimate(self, scores: Scores) -> np.ndarray:
        return np.exp(self.intercept) * scores["kenlm_perplexity"] ** self.slope / scores["genre_allowance"]

    def in_doubt(self, scores: Scores, drawn: np.ndarray, settings: Perplexity) -> np.ndarray:
        """The documents that the GPT might drop. KenLM alone only ever keeps one."""
        highest = self.estimate(scores) * np.exp(_DEVIATIONS * self.deviation) if settings.cascade else np.inf
        at_risk = drawn >= keep_chance(highest, self.percentiles, settings)
        return ~np.isnan(scores["kenlm_perplexity"]) & (at_risk | (not settings.cascade))

    def judge(self, scores: Scores, drawn: np.ndarray, settings: Perplexity) -> dict[str, np.ndarray]:
        """The GPT's score is hidden where these settings would not have asked for it, whatever was run before."""
        doubt = self.in_doubt(scores, drawn, settings)
        perplexity = np.where(doubt, _pooled(scores, self.say) / scores["genre_allowance"], self.estimate(scores))
        return {
            "gpt_perplexity": np.where(doubt, scores["gpt_perplexity"], np.nan),
            "perplexity": perplexity,
            "keep_chance": keep_chance(perplexity, self.percentiles, settings),
        }


def _pooled(scores: Scores, say: float) -> np.ndarray:
    return scores["gpt_perplexity"] ** say * scores["kenlm_perplexity"] ** (1 - say)


def draws(digests: np.ndarray, settings: Perplexity) -> np.ndarray:
    """A document is kept if its chance is above its draw."""
    return draw(digests, "perplexity", settings.seed)


def percentiles(perplexity: np.ndarray, sources: np.ndarray) -> list[float]:
    """Percentiles 0 to 100, each from the source where it is highest, so that easy news does not set the bar."""
    groups = [perplexity[sources == source] for source in np.unique(sources)]
    groups = [perplexity, *(group for group in groups if len(group) >= FEWEST_IN_SOURCE)]
    return np.max([np.percentile(group, range(101)) for group in groups], axis=0).round(2).tolist()


def thinning_start(normal: list[float], settings: Perplexity) -> float:
    return normal[_BUCKET_ENDS[0] if settings.curve == "buckets" else settings.percentile]


def keep_chance(perplexity: np.ndarray | float, normal: list[float], settings: Perplexity) -> np.ndarray:
    if settings.curve == "buckets":
        bucket = np.digitize(perplexity, [normal[end] for end in _BUCKET_ENDS], right=True)
        return np.where(np.isnan(perplexity), np.nan, np.take(_BUCKET_CHANCES, bucket))
    excess = np.maximum(perplexity / thinning_start(normal, settings), 1)
    return 0.5 ** (np.log(excess) / np.log(settings.halving))


def halving_to_keep(perplexity: float, drawn: float, normal: list[float], settings: Perplexity) -> float:
    """The `halving` at which that curve equals a document's draw. Huge values stand for any larger one."""
    excess = max(perplexity / normal[settings.percentile], 1)
    return float(np.exp(min(np.log(excess) * np.log(0.5) / np.log(drawn), 700)))
