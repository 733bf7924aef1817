"""Saves a batch and Megatron's own logits for it. A script, because the CPU adapter patches its whole process."""

import sys
from pathlib import Path

import torch

from tests.pretraining.conftest import layout_for
from training.processes import joined
from training.run import Run

if __name__ == "__main__":
    run, scratch = Run(Path(sys.argv[1])), Path(sys.argv[2])
    plan, layout = run.plan(), layout_for(run)
    with joined(layout, scratch), torch.no_grad():
        from training.data import Data
        from training.model.stage import Stage
        from training.model.weights import grow

        data, depths = Data(run.folder / plan.shards, plan.recipe), plan.recipe.schedule.stages
        stage = Stage(plan.recipe, depths[-1], data.vocabulary_size, layout).cuda()
        grow(stage, run.checkpoint(run.step()), depths[-1], depths[-1])
        batch = data.held_out.batch(range(3), stage.embedding.weight.device)
        results = batch._asdict() | {"logits": stage.logits(stage.states(batch))[..., : data.vocabulary_size]}

        grow(stage, run.checkpoint(plan.recipe.schedule.bounds()[1]), depths[0], depths[-1])
        results["grown"] = {name: weight.detach() for name, weight in stage.named_parameters()}
        torch.save(results, scratch / "results.pt")
