"""DeepNorm's constants for an encoder-decoder (Wang et al., 2022)."""

from typing import NamedTuple

from training.recipe import Recipe


class Constants(NamedTuple):
    alpha: float  # multiplies the residual
    beta: float  # multiplies the first feed-forward, value and output weights


def deepnorm(recipe: Recipe, stack: str) -> Constants:
    """Those of the final depth hold in every stacking stage, so that growth does not change what a layer computes."""
    final = recipe.schedule.stages[-1]
    if stack == "decoder":
        return Constants((3 * final.decoder) ** 0.25, (12 * final.decoder) ** -0.25)
    root = (final.encoder**4 * final.decoder) ** (1 / 16)
    return Constants(0.81 * root, 0.87 / root)
