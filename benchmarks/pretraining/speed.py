"""Time to the held-out loss of a transformers T5 that is trained by nanoT5's recipe.

    python -m benchmarks.pretraining.speed REFERENCE

Both sides have the same shape, examples and precision, and the same number of short runs to choose a learning rate
and a batch from. Every run is fully decayed, and transformers measures every loss. Seconds are those of the steps.
"""

from functools import partial
from itertools import product
from pathlib import Path

import transformers

from benchmarks.pretraining import nanot5
from benchmarks.pretraining.runs import GPU, amended, arguments, one_a_core, trained
from training.export.writing import export
from training.recipe import Recipe

_PEER, _OURS = "nanoT5", "Wenmai"
_RATES = {_PEER: (0.015, 0.03, 0.06), _OURS: (0.002, 0.004, 0.008)}
_BATCHES = (32, 64) if GPU else (16, 32)
_TUNING_SECONDS, _SECONDS = (3, 20) if GPU else (40, 200)
_SHARES = (1 / 2, 1 / 4)  # of the peer's time, for Wenmai


def outcome(side: str, recipe: Recipe, shards: Path, examples: range) -> tuple[float, float]:
    """The loss, and the seconds."""
    if side == _PEER:
        model, seconds = nanot5.trained(recipe, shards)
    else:
        export(run := trained(recipe, shards))
        model, seconds = (
            transformers.AutoModelForSeq2SeqLM.from_pretrained(run.folder / "hf"),
            run.metrics()[-1]["seconds"],
        )
    return nanot5.judged(model, recipe, shards, examples), seconds


def recipe_with(rate: float, batch: int, steps: float, seed: int = 0) -> Recipe:
    depth, data = 4 if GPU else 2, {"batch": batch, "word_share": 0, "held_out_examples": 1}
    schedule = {"learning_rate": rate, "steps": round(steps), "stages": [{"encoder": depth, "decoder": depth}]}
    return amended(
        "t5-small" if GPU else "t5-demo",
        data=data | {"micro_batch": None},
        corruption={"most_density": 0.15},
        schedule=schedule,
        seed=seed,
    )


def main() -> None:
    shards = arguments(__doc__).shards
    short = partial(outcome, shards=shards, examples=nanot5.FOR_TUNING)
    kinds = list(product(_RATES, _BATCHES))
    timed = one_a_core(partial(short, side, recipe_with(_RATES[side][0], batch, 40)) for side, batch in kinds)
    speeds = {kind: 40 / seconds for kind, (_, seconds) in zip(kinds, timed, strict=True)}  # steps a second

    grid = [(side, rate, batch) for side, batch in kinds for rate in _RATES[side]]
    tuning = one_a_core(partial(short, s, recipe_with(r, b, _TUNING_SECONDS * speeds[s, b])) for s, r, b in grid)
    print("| tuning | rate | batch | loss | seconds |")
    best = {}
    for (loss, seconds), (side, rate, batch) in sorted(zip(tuning, grid, strict=True)):
        print(f"| {side} | {rate} | {batch} | {loss:.3f} | {seconds:.0f} |", flush=True)
        best.setdefault(side, []).append((rate, batch))

    # A longer run may prefer what came second in a short one, so the peer runs both.
    finals = [(_PEER, *choice, 1) for choice in best[_PEER][:2]] + [
        (_OURS, *best[_OURS][0], share) for share in _SHARES
    ]
    results = one_a_core(
        partial(
            outcome,
            side,
            recipe_with(rate, batch, share * _SECONDS * speeds[side, batch], 1),
            shards,
            nanot5.FOR_RESULTS,
        )
        for side, rate, batch, share in finals
    )
    print("| result | rate | batch | loss | seconds |")
    for (side, rate, batch, _), (loss, seconds) in zip(finals, results, strict=True):
        print(f"| {side} | {rate} | {batch} | {loss:.3f} | {seconds:.0f} |")


if __name__ == "__main__":
    main()
