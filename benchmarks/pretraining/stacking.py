"""Direct training beside late, early and gated growth, at equal FLOPs, each fully decayed, with three seeds.

    python -m benchmarks.pretraining.stacking REFERENCE

Growth follows WenJin's: half of both stacks, then the whole encoder, then the whole decoder. Direct training also
runs with 1.3 times the FLOPs, and stacking meets its target if it does as well as that. A model that
stays shallow shows how much of a gain is only that of more tokens.
"""

from functools import partial
from statistics import fmean, stdev

from benchmarks.pretraining.runs import GPU, amended, arguments, one_a_core, trained
from pipeline.tokens.vocabulary import FIRST_CHARACTER, read_pieces
from training.recipe import Recipe
from training.sizing import flops_by_stage

_DEPTHS = [{"encoder": encoder, "decoder": decoder} for encoder, decoder in ((1, 1), (2, 2), (4, 2), (4, 4))]
_DIRECT_STEPS, _SEEDS = 1500 if GPU else 450, 3
# The share of the FLOPs that each depth gets, and how it grows.
_WAYS = {
    "direct": ((0, 0, 0, 1), "copy"),
    "direct, 1.3 times the FLOPs": ((0, 0, 0, 1.3), "copy"),
    "late": ((0, 1 / 3, 1 / 3, 1 / 3), "copy"),
    "early": ((0, 0.1, 0.1, 0.8), "copy"),
    "gated": ((0, 0.1, 0.1, 0.8), "gated"),
    "gated, fourfold at once": ((0.2, 0, 0, 0.8), "gated"),
    "never grown, 2 + 2": ((0, 1, 0, 0), "copy"),
}


def recipe_for(shares: tuple[float, ...], growth: str, seed: int, vocabulary_size: int) -> Recipe:
    data = {"word_share": 0}
    recipe = amended("t5-demo", data=data, schedule={"stages": _DEPTHS, "growth": growth}, seed=seed)
    costs = flops_by_stage(recipe, vocabulary_size)
    steps = [_DIRECT_STEPS * costs[-1] * share / cost for share, cost in zip(shares, costs, strict=True)]
    stages = [depth | {"share": own} for depth, own in zip(_DEPTHS, steps, strict=True) if own]
    return amended(recipe, schedule={"steps": round(sum(steps)), "stages": stages})


def main() -> None:
    shards = arguments(__doc__).shards
    size = FIRST_CHARACTER + len(read_pieces(shards, words=False))
    recipes = [recipe_for(*way, seed, size) for seed in range(_SEEDS) for way in _WAYS.values()]
    ends = [run.metrics()[-1] for run in one_a_core(partial(trained, recipe, shards) for recipe in recipes)]
    print("| training | steps | held-out loss | seeds |")
    for index, name in enumerate(_WAYS):
        own = ends[index :: len(_WAYS)]
        losses = [end["eval_loss"] for end in own]
        each = ", ".join(f"{loss:.3f}" for loss in losses)
        print(f"| {name} | {own[0]['step']} | {fmean(losses):.3f} ± {stdev(losses):.3f} | {each} |")


if __name__ == "__main__":
    main()
