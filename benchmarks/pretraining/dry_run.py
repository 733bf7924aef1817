"""The memory figure of `wenmai pretrain --dry-run`, beside the peak that real runs log.

python -m benchmarks.pretraining.dry_run REFERENCE
"""

from functools import partial

from benchmarks.pretraining.runs import GPU, amended, arguments, layout_of, one_a_core, trained
from pipeline.tokens.vocabulary import FIRST_CHARACTER, read_pieces
from training import sizing

_FOUR_AND_FOUR = {"steps": 2, "stages": [{"encoder": 4, "decoder": 4}]}
_GPT = {"steps": 2, "stages": [{"decoder": 4}]}


def main() -> None:
    shards, batch = arguments(__doc__).shards, {"batch": 32 if GPU else 8, "held_out_examples": 1}
    t5 = amended("t5-small", data=batch, schedule=_FOUR_AND_FOUR)
    cases = {
        "T5": (t5, {}),
        "T5, recomputing norms": (t5, {"recompute": "norms"}),
        "T5, recomputing layers": (t5, {"recompute": "layers"}),
        "T5, DeepNorm and AdamW": (amended(t5, model={"norm": "deep"}, schedule={"optimiser": "adamw"}), {}),
        "GPT": (amended("gpt-small", data=batch | {"batch": batch["batch"] // 2}, schedule=_GPT), {}),
    }
    if not GPU:
        cases |= {f"T5, {kind} 2": (t5, {f"{kind}_parallel": 2}) for kind in ("tensor", "pipeline", "data")}
    print("| run | figure | real peak | error |")
    runs = one_a_core(partial(trained, recipe, shards, **settings) for recipe, settings in cases.values())
    for (name, (recipe, settings)), run in zip(cases.items(), runs, strict=True):
        size = FIRST_CHARACTER + len(read_pieces(shards, words=recipe.data.word_share > 0))
        figure = sizing.memory(recipe, size, layout_of(recipe, **settings)).total
        real = run.metrics()[-1]["peak_memory"]
        print(
            f"| {name} | {sizing.gigabytes(figure)} | {sizing.gigabytes(real)} | {figure / real - 1:+.0%} |", flush=True
        )


if __name__ == "__main__":
    main()
