"""A recipe's objective, and the one that its held-out loss is measured with."""

from training.objectives.causal import Causal
from training.objectives.example import Objective
from training.objectives.span_corruption import SpanCorruption
from training.recipe import Corruption, Recipe

# T5's own. It is the same for every recipe, so that their losses can be compared.
_HELD_OUT = Corruption(mean_span=3, least_density=0.15, most_density=0.15)


def objective_of(recipe: Recipe, held_out: bool = False) -> Objective:
    if not recipe.has_encoder:
        return Causal(recipe.data.length)
    return SpanCorruption(recipe.data.length, _HELD_OUT if held_out else recipe.corruption)
