"""How perplexity becomes a chance of being kept.

The curve is set by held-out reference text and not by the batch, so clean input is not thinned and batches compare.
"""

import numpy as np

from pipeline.settings.sections import Perplexity

FEWEST_IN_SOURCE = 30


def combined(kenlm: np.ndarray, gpt: np.ndarray) -> np.ndarray:
    """The geometric mean: the perplexity of the two models' average log probability."""
    return np.sqrt(kenlm * gpt)


def percentiles(perplexity: np.ndarray, sources: np.ndarray) -> list[float]:
    """Percentiles 0 to 100, each from the source where it is highest, so that easy news does not set the bar."""
    groups = [perplexity[sources == source] for source in np.unique(sources)]
    groups = [perplexity, *(group for group in groups if len(group) >= FEWEST_IN_SOURCE)]
    return np.max([np.percentile(group, range(101)) for group in groups], axis=0).round(2).tolist()


def keep_chance(perplexity: np.ndarray, normal: list[float], settings: Perplexity) -> np.ndarray:
    excess = np.maximum(perplexity / normal[settings.percentile], 1)
    return 0.5 ** (np.log(excess) / np.log(settings.halving))


def halving_to_keep(perplexity: float, drawn: float, normal: list[float], settings: Perplexity) -> float:
    """The `halving` at which `keep_chance` equals a document's draw. Huge values stand for any larger one."""
    return float(np.exp(min(np.log(perplexity / normal[settings.percentile]) * np.log(0.5) / np.log(drawn), 700)))
