"""Norm, density, granularity and optimiser, each changed alone, at equal FLOPs, with three seeds.

    python -m benchmarks.pretraining.ablation REFERENCE

The measure is bits for each masked character, under the one corruption that all held-out losses use. Each
optimiser takes the best of three learning rates on the first seed.
"""

import math
from functools import partial
from statistics import fmean, stdev

from benchmarks.pretraining.runs import amended, arguments, one_a_core, trained
from pipeline.tokens.vocabulary import FIRST_CHARACTER, read_pieces
from training.data.examples import Data
from training.recipe import Recipe
from training.sizing import flops_by_stage

_STEPS, _SEEDS = 200, 3
_CHANGES = {
    "Pre-LN, densities mixed, characters, Muon": {},
    "DeepNorm": {"model": {"norm": "deep"}},
    "density 0.15": {"corruption": {"most_density": 0.15}},
    "half in words": {"data": {"word_share": 0.5}},
    "AdamW": {"schedule": {"optimiser": "adamw"}},
    "scaled AdamW": {"schedule": {"optimiser": "scaled_adamw"}},
}
_RATES = {"muon": (0.0025, 0.005, 0.01), "adamw": (0.001, 0.002, 0.004), "scaled_adamw": (0.015, 0.03, 0.06)}


def main() -> None:
    shards = arguments(__doc__).shards
    ground = amended("t5-demo", data={"word_share": 0}, schedule={"stages": [{"encoder": 2, "decoder": 2}]})

    def cost(recipe: Recipe) -> float:
        return flops_by_stage(recipe, FIRST_CHARACTER + len(read_pieces(shards, recipe.data.word_share > 0)))[0]

    def last_lines(recipes: list[Recipe]) -> list[dict]:
        return [run.metrics()[-1] for run in one_a_core(partial(trained, recipe, shards) for recipe in recipes)]

    grid = [{"optimiser": name, "learning_rate": rate, "steps": _STEPS} for name in _RATES for rate in _RATES[name]]
    tuning = zip(last_lines([amended(ground, schedule=one) for one in grid]), grid, strict=True)
    best = {one["optimiser"]: one for _, one in sorted(tuning, key=lambda pair: -pair[0]["eval_loss"])}
    changed = [amended(ground, **change) for change in _CHANGES.values()]
    changed = [amended(recipe, schedule=best[recipe.schedule.optimiser]) for recipe in changed]
    recipes = [
        amended(recipe, schedule={"steps": round(_STEPS * cost(ground) / cost(recipe))}, seed=seed)
        for seed in range(_SEEDS)
        for recipe in changed
    ]
    ends = last_lines(recipes)

    held_out = Data(ground, shards, []).held_out
    labels = [label for n in range(ground.data.held_out_examples) for p in held_out[n].pieces for label in p.labels]
    scale = len(labels) / sum(label >= FIRST_CHARACTER for label in labels) / math.log(2)
    print("| recipe | rate | steps | seconds | bits a character |")
    for index, name in enumerate(_CHANGES):
        own, rate = ends[index :: len(_CHANGES)], changed[index].schedule.learning_rate
        bits, seconds = [scale * end["eval_loss"] for end in own], fmean(end["seconds"] for end in own)
        print(f"| {name} | {rate} | {own[0]['step']} | {seconds:.0f} | {fmean(bits):.2f} ± {stdev(bits):.2f} |")


if __name__ == "__main__":
    main()
