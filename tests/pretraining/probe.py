"""Looks inside the trainer, and saves what it sees. A script, because the CPU adapter patches its whole process."""

import sys
from pathlib import Path

import torch

from training.order import Order
from training.processes import joined
from training.run import Run


def look(run, layout):
    from training import checkpoints
    from training.data.batch import pack
    from training.data.examples import Data
    from training.stepping import moved
    from training.trainer import Trainer

    plan = run.plan()
    data, schedule = Data(plan.recipe, run.folder / plan.shards, []), plan.recipe.schedule
    examples = [data.train[number] for number in range(4)]
    batch = moved(pack(examples, data.train.objective.encoder_length, 1), torch.cuda.current_device())

    def at(step, saved_in, stage):
        trainer = Trainer(plan.recipe, stage, step, data, layout)
        checkpoints.load(run.checkpoint(step), schedule.stages[saved_in - 1], trainer.stage, trainer.optimiser)
        return trainer

    @torch.no_grad()
    def logits(stage):
        return (stage.states(batch) @ stage.embedding.weight.T)[..., : data.vocabulary_size]

    last = at(schedule.steps, len(schedule.stages), len(schedule.stages))
    seen = {"pieces": [[tuple(map(torch.tensor, piece)) for piece in example.pieces] for example in examples]}
    seen |= {"logits": logits(last.stage), "loss": last.stage(batch)}
    seen["loss"].backward()
    seen["gradients"] = {name: weight.main_grad for name, weight in last.stage.named_parameters()}
    if len(schedule.stages) > 1:
        shallow, grown = at(schedule.bounds()[1], 1, 1), at(schedule.bounds()[1], 1, 2)
        seen |= {"shallow": shallow.optimiser.tensors, "grown": grown.optimiser.tensors}
        seen |= {"shallow logits": logits(shallow.stage), "grown logits": logits(grown.stage)}
    return seen


if __name__ == "__main__":
    order = Order.model_validate_json(sys.argv[1])
    with joined(order.layout, order.scratch):
        torch.save(look(Run(order.run), order.layout), Path(order.scratch, "seen.pt"))
