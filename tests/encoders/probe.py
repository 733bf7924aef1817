"""Trains runs, looks inside each, and saves what it sees. One process serves all, because imports take seconds."""

import sys
from pathlib import Path

import torch

from training.order import Order
from training.processes import joined
from training.run import Run


def look(run, layout):
    from training.encoders.data.batch import pack
    from training.encoders.data.batches import Batches
    from training.loop import prepare
    from training.stepping import moved

    recipe = run.plan().recipe
    data = Batches(run, recipe, [])
    trainer = prepare(run, layout, data, len(recipe.schedule.stages))
    network, seen = trainer.stage, {}

    def logits(output, examples):
        places = [(torch.tensor(i), torch.arange(len(e.tokens))) for i, e in enumerate(examples)]
        states = [output.transformed(*(part.to(trainer.device) for part in place)) for place in places]
        return [
            (own @ output.encoder.embedding.weight.T + output.tower.priors)[:, : output.encoder.size] for own in states
        ]

    for number, (task, objectives) in enumerate(zip(recipe.tasks, data.tasks, strict=True)):
        examples = [data.example(number, i, held_out=True) for i in range(16)]
        batch = moved(pack(number, examples, recipe.data.length, objectives[0].generates), trainer.device)
        output = network.output(batch)
        seen[task] = own = {
            "examples": examples,
            "rows": batch.inputs.tokens.size(1),
            "logits": logits(output, examples),
        }
        own["pooled"] = output.pooled(torch.arange(16, device=trainer.device), 0)
        if output.in_words:
            own["word logits"] = logits(output.in_words, [example.in_words for example in examples])
        trainer.begin(0)
        losses = network(batch)
        losses.sum().backward()
        own["losses"] = {objective.name: loss.item() for objective, loss in zip(objectives, losses, strict=True)}
        own["gradients"] = {name: weight.main_grad.clone() for name, weight in network.named_parameters()}
        own["idle"] = network.idle(number)
    return seen


if __name__ == "__main__":
    order = Order.model_validate_json(sys.argv[1])
    with joined(order.layout, order.scratch):
        from training.loop import train

        for line in sys.stdin:
            action, _, folder = line.strip().partition(" ")
            run = Run(Path(folder))
            if action == "train":
                stages = len(run.plan().recipe.schedule.stages)
                train(order.model_copy(update={"run": run.folder, "last_stage": stages}), lambda: False)
            else:
                torch.save(look(run, order.layout), order.scratch / "seen.pt")
            print("done", flush=True)
