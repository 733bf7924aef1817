"""Norm, density, granularity and optimiser, each changed alone, at equal FLOPs, with three seeds.

    python -m benchmarks.pretraining.ablation REFERENCE

The measure is bits for each masked character, under the one corruption that all held-out losses use.
"""

import math
from functools import partial
from statistics import fmean, stdev

from benchmarks.pretraining.runs import amended, arguments, one_a_core, trained
from pipeline.tokens.vocabulary import FIRST_CHARACTER, read_pieces
from training.data.examples import Data
from training.recipe import Recipe
from training.sizing import flops_by_stage

_STEPS, _SEEDS = 250, 3
_CHANGES = {
    "Pre-LN, densities mixed, characters, Muon": {},
    "DeepNorm": {"model": {"norm": "deep"}},
    "density 0.15": {"corruption": {"most_density": 0.15}},
    "half in words": {"data": {"word_share": 0.5}},
    "AdamW": {"schedule": {"optimiser": "adamw", "learning_rate": 2e-3}},
    "scaled AdamW": {"schedule": {"optimiser": "scaled_adamw", "learning_rate": 0.04, "warm_up": 0.15}},
}


def main() -> None:
    shards = arguments(__doc__).shards
    ground = amended("t5-demo", data={"word_share": 0}, schedule={"stages": [{"encoder": 2, "decoder": 2}]})

    def cost(recipe: Recipe) -> float:
        return flops_by_stage(recipe, FIRST_CHARACTER + len(read_pieces(shards, recipe.data.word_share > 0)))[0]

    changed = [amended(ground, **change) for change in _CHANGES.values()]
    recipes = [
        amended(recipe, schedule={"steps": round(_STEPS * cost(ground) / cost(recipe))}, seed=seed)
        for seed in range(_SEEDS)
        for recipe in changed
    ]
    ends = [run.metrics()[-1] for run in one_a_core(partial(trained, recipe, shards) for recipe in recipes)]

    held_out = Data(ground, shards, []).held_out
    labels = [label for n in range(ground.data.held_out_examples) for p in held_out[n].pieces for label in p.labels]
    scale = len(labels) / sum(label >= FIRST_CHARACTER for label in labels) / math.log(2)
    print("| recipe | steps | seconds | bits a character |")
    for index, name in enumerate(_CHANGES):
        own = ends[index :: len(_CHANGES)]
        bits, seconds = [scale * end["eval_loss"] for end in own], fmean(end["seconds"] for end in own)
        print(f"| {name} | {own[0]['step']} | {seconds:.0f} | {fmean(bits):.2f} ± {stdev(bits):.2f} |")


if __name__ == "__main__":
    main()
