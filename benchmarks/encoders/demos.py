"""Trains each demo recipe on a workspace, and fine-tunes it on 10,000 examples of cluener and of tnews.

    python -m benchmarks.encoders.demos WORKSPACE ../shared/data/tasks [SEEDS]

`start` is bert-demo after one step, which shows what its first weights alone are worth. Finished work is not repeated.
"""

import subprocess
import sys
from pathlib import Path

from benchmarks.encoders.runs import RECIPES, files_for, measured_flops, pretrain
from benchmarks.timing import WENMAI
from pipeline.cli.output import print_table


def main(workspace: Path, tasks: Path, seeds: str = "3") -> None:
    runs = [pretrain(workspace, f"{name}-demo", f"{name}-demo", *files_for(name, tasks)) for name in RECIPES]
    rows = [
        (run.folder.name, last["step"], f"{measured_flops(run):.2e}", last["seconds"])
        for run in runs
        for last in run.metrics()[-1:]
    ]
    print_table(("recipe", "steps", "FLOPs", "seconds"), rows)
    runs.append(pretrain(workspace, "bert-demo", "start", "train.steps=1"))
    flags = "--task", tasks / "cluener", "--task", tasks / "tnews", "--untrained", "--set", "finetune.examples=10000"
    out = workspace.with_name(f"{workspace.name}-evaluation")
    subprocess.run(
        [WENMAI, "evaluate", *(run.folder for run in runs), *flags, "--seeds", seeds, "--out", out], check=True
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]), *sys.argv[3:])
