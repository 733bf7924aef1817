"""How much building examples slows each demo recipe, which has the smallest model and so is the worst case.

    python -m benchmarks.encoders.building WORKSPACE

It takes the runs that `benchmarks.encoders.demos` left there, and compares CPU time in one thread of one process.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.encoders.runs import RECIPES
from pipeline.settings.sections import Train
from training.layout import choose_layout
from training.processes import joined
from training.run import Run

_STEPS = 35


def main(workspace: Path) -> None:
    os.environ |= {"RANK": "0", "LOCAL_RANK": "0", "GLOO_SOCKET_IFNAME": "lo", "TORCHDYNAMO_DISABLE": "1"}
    torch.set_num_threads(1)
    runs = [Run(workspace / "runs" / f"{name}-demo") for name in RECIPES]
    layout = choose_layout(runs[0].plan().recipe, Train(), 0)
    with tempfile.TemporaryDirectory() as scratch, joined(layout, Path(scratch)):
        from training.encoders.data.batches import Batches
        from training.encoders.trainer import EncoderTrainer

        for run in runs:
            data = Batches(run, run.plan().recipe, [])
            # A short run with the same mix of tasks. Its examples are built once alone, and once within its steps.
            data.turns = data.turns[np.linspace(0, len(data.turns) - 1, _STEPS, dtype=int)]
            trainer = EncoderTrainer(1, 0, data, layout, run.first_weights)
            for task in range(len(data.tasks)):
                data.example(task, 0)  # reads the user's files
            times = [time.process_time()]
            for step in range(_STEPS):
                trainer.step(step)
            times.append(time.process_time())
            for step, task in enumerate(data.turns):
                data.passes(int(task), step, range(data.recipe.data.batch), layout.micro_batch)
            whole, building = np.diff([*times, time.process_time()])
            print(f"{run.folder.name}: {whole / _STEPS:.3f} s a step, slowed by {building / (whole - building):.1%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
