"""A run's batches, by step."""

from pathlib import Path

import numpy as np

from training.encoders.data.batch import Batch, pack
from training.encoders.data.corpus import corpora
from training.encoders.data.example import Example
from training.encoders.recipe import EncoderRecipe
from training.encoders.tasks import objectives_of
from training.encoders.turns import turns
from training.run import Run


class Batches:
    def __init__(self, run: Run, recipe: EncoderRecipe, blended: list[Path]) -> None:
        self.recipe, self.turns = recipe, turns(recipe)
        self.train, self.held_out = corpora(run, blended)
        self.tasks = list(objectives_of(recipe, run.inputs).values())
        self.vocabulary_size = self.train.vocabulary.size

    def example(self, task: int, number: int, held_out: bool = False) -> Example:
        corpus, objectives = self.held_out if held_out else self.train, self.tasks[task]
        rng = np.random.default_rng([0 if held_out else self.recipe.seed, 2, number])
        example = objectives[0].make(corpus, number, rng)
        for objective in objectives:
            if (labels := objective.label(example, corpus, rng)) and len(labels.at):
                example.labels[objective.name] = labels
        return example

    def passes(self, task: int, number: int, mine: range, size: int, held_out: bool = False) -> list[Batch]:
        """Of batch `number`, the examples in the places `mine`, with `size` in a pass."""
        examples = [self.example(task, number * self.recipe.data.batch + place, held_out) for place in mine]
        alone = self.tasks[task][0].generates
        return [
            pack(task, examples[at : at + size], self.recipe.data.length, alone) for at in range(0, len(mine), size)
        ]
