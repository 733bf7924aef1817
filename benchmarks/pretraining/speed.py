"""Time to the held-out loss of a transformers T5 that is trained by nanoT5's recipe.

    python -m benchmarks.pretraining.speed REFERENCE

Both sides end with the same shape, and have the same examples and precision. Every run is fully decayed, and
transformers measures every loss. Seconds are those of the steps. On a CPU each side has the learning rate and batch
that were found best for it. On a GPU each takes the best of the same number of short runs.
"""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from transformers import AutoModelForSeq2SeqLM

from benchmarks.pretraining import nanot5
from benchmarks.pretraining.runs import GPU, amended, arguments, one_a_core, trained
from training.export.writing import export


class Choice(NamedTuple):
    side: str
    rate: float
    batch: int


_PEER, _OURS = "nanoT5", "Wenmai"
_ON_CPU = Choice(_PEER, 0.03, 16), Choice(_OURS, 0.006, 32)
_ON_GPU = [[Choice(side, rate * k, 64) for k in (0.5, 1, 2)] for side, rate in ((_PEER, 0.02), (_OURS, 0.003))]
_TIMED_STEPS, _TUNING_SECONDS, _SECONDS = 40, 5, 30 if GPU else 200
_SHARES = (0.45, 0.33)  # of the peer's time, for Wenmai


def outcome(choice: Choice, steps: float, shards: Path, examples: range, seed: int = 0) -> tuple[float, float]:
    """The loss, and the seconds."""
    depth = 4 if GPU else 2
    stages = [{"encoder": 1, "decoder": 1, "share": 0.7}, {"encoder": depth, "decoder": depth, "share": 0.3}]
    recipe = amended(
        "t5-small" if GPU else "t5-demo",
        data={"batch": choice.batch, "micro_batch": None, "word_share": 0, "held_out_examples": 1},
        corruption={"most_density": 0.15},
        schedule={"learning_rate": choice.rate, "steps": round(steps), "stages": stages, "decay": 1},
        seed=seed,
    )
    if choice.side == _PEER:
        model, seconds = nanot5.trained(recipe, shards)
    else:
        export(run := trained(recipe, shards))
        model, seconds = AutoModelForSeq2SeqLM.from_pretrained(run.folder / "hf"), run.metrics()[-1]["seconds"]
    return nanot5.judged(model, recipe, shards, examples), seconds


def main() -> None:
    shards = arguments(__doc__).shards
    short = partial(outcome, shards=shards, examples=nanot5.FOR_TUNING)
    peer, ours = [choices[0] for choices in _ON_GPU] if GPU else _ON_CPU
    timed = one_a_core(partial(short, choice, _TIMED_STEPS) for choice in (peer, ours))
    speeds = {side: _TIMED_STEPS / seconds for side, (_, seconds) in zip((_PEER, _OURS), timed, strict=True)}

    def best(choices: list[Choice]) -> Choice:
        tried = one_a_core(partial(short, one, _TUNING_SECONDS * speeds[one.side]) for one in choices)
        return min(zip(tried, choices, strict=True))[1]

    if GPU:
        peer, ours = map(best, _ON_GPU)
    finals = [(one, share * _SECONDS * speeds[one.side]) for one, share in ((peer, 1), *((ours, s) for s in _SHARES))]
    results = one_a_core(partial(outcome, *final, shards, nanot5.FOR_RESULTS, seed=1) for final in finals)
    print("| trainer | rate | batch | steps | held-out loss | seconds |")
    for (one, steps), (loss, seconds) in zip(finals, results, strict=True):
        print(f"| {one.side} | {one.rate} | {one.batch} | {steps:.0f} | {loss:.3f} | {seconds:.0f} |")


if __name__ == "__main__":
    main()
