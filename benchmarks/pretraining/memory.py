"""Peak memory and speed beside megatron-core's stock T5, and on a GPU the FLOPs utilisation of a 1B model.

    python -m benchmarks.pretraining.memory REFERENCE

Each side has a process of its own, one core, the allocator settings of `wenmai pretrain`,
and the same shape, examples, batch, micro-batch and precision.
"""

import os
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.pretraining.runs import GPU, amended, arguments, layout_of, one_a_core
from training import sizing
from training.order import Order
from training.recipe import Recipe

_BF16_PEAKS = {"H100": 989e12, "H200": 989e12, "H800": 989e12, "A100": 312e12, "A800": 312e12}  # dense, SXM


def measured(side: str, recipe: Recipe, shards: Path, settings: dict) -> dict:
    from training.processes import joined

    layout, steps = layout_of(recipe, **settings), 5 if GPU else 1
    with tempfile.TemporaryDirectory() as scratch, joined(layout, Path(scratch)):
        import torch

        from benchmarks.pretraining.stock import Stock, back_end
        from training.data.examples import Data
        from training.memory import Meter
        from training.trainer import Trainer

        data, meter = Data(recipe, shards, []), Meter(layout)
        trainer = Stock(recipe, data, layout) if side == "stock" else Trainer(recipe, 1, 0, data, layout)
        trainer.step(0)
        started = time.monotonic()
        tokens = sum(trainer.step(done).tokens for done in range(1, 1 + steps))
        seconds = time.monotonic() - started
        return {
            "peak": meter.peak(),
            "speed": tokens / seconds,
            "flops": sizing.flops_by_stage(recipe, data.vocabulary_size)[0] * steps / seconds,
            "parameters": sizing.parameters(recipe, recipe.schedule.stages[0], data.vocabulary_size),
            "device": torch.cuda.get_device_name() if GPU else "CPU",
            "back end": back_end(layout),
        }


def main() -> None:
    shards, depth = arguments(__doc__).shards, [{"encoder": 8, "decoder": 8}]
    # T5's own density, so that both sides have targets of one length.
    recipe = amended("t5-small", corruption={"most_density": 0.15}, schedule={"stages": depth})
    recipe = recipe if GPU else amended(recipe, data={"micro_batch": 16})
    os.environ |= Order(run=shards, layout=layout_of(recipe), last_stage=1, scratch=shards).environment()
    os.environ |= {"RANK": "0", "LOCAL_RANK": "0"}
    kinds = {f"Wenmai, recomputing {kind}": {"recompute": kind} for kind in ("feed_forward", "norms")}
    sides = {"stock": {}, "Wenmai": {}}
    results = one_a_core(partial(measured, name, recipe, shards, settings) for name, settings in sides.items())
    stock = results[0]
    print(f"{stock['parameters']:,} parameters on {stock['device']}. The stock back end is {stock['back end']}.")
    print("| trainer | peak memory | less than stock | tokens a second |")
    for name, side in zip(sides, results, strict=True):
        less = 1 - side["peak"] / stock["peak"]
        print(f"| {name} | {sizing.gigabytes(side['peak'])} | {less:.0%} | {side['speed']:,.0f} |", flush=True)
    if GPU:
        shape, depth = {"hidden": 2048, "heads": 16, "feed_forward": 5120}, [{"encoder": 9, "decoder": 9}]
        recipe = amended("t5-small", model=shape, data={"batch": 256}, schedule={"stages": depth})
        results = one_a_core(partial(measured, name, recipe, shards, kinds[name]) for name in kinds)
        for name, large in zip(kinds, results, strict=True):
            peak = next((peak for model, peak in _BF16_PEAKS.items() if model in large["device"]), None)
            share = f", {large['flops'] / peak:.1%} of the peak" if peak else ""
            print(f"{name}, {large['parameters']:,} parameters: {large['flops'] / 1e12:.0f} TFLOP/s{share}")


if __name__ == "__main__":
    main()
