"""An encoder's recipe: a shape, tasks that are each a list of objectives, and the order in which they take turns."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from pipeline.settings.sections import Names, Section
from training.recipe import Batches, Parallel, Schedule, Widths

MOST_TASKS = 16  # rows of the task embedding
FILES = ("dialogues", "triples", "lexicons")  # the user's, which both the recipe and the settings can name


class Towers(Widths):
    """ERNIE 3.0's two, on top of the layers that they share."""

    layers: int = Field(gt=0)
    shared: bool = False  # one tower serves both purposes
    memory: int = Field(128, ge=0)  # tokens of the segment before that generation attends to
    recurrence: Literal["same", "below"] = "same"  # the layer whose output they are. Transformer-XL has `below`


class Shape(Widths):
    positions: int | None = Field(None, ge=0)  # absolute ones. By default the length, or none if there are towers
    task_embeddings: bool = False
    words: int = Field(0, ge=0)  # at most so many, for a second encoder that reads words
    towers: Towers | None = None
    activation: Literal["gelu", "relu"] = "gelu"
    epsilon: float = Field(1e-12, gt=0)  # of the norms


class Data(Batches):
    annotated: int = Field(1_000_000_000, gt=0)  # characters of the release to annotate, at least
    annotated_share: float = Field(0.5, gt=0, le=1)  # of the examples at least, if only a part is annotated
    dialogues: Names = Field([])
    triples: Names = Field([])
    lexicons: Names = Field([])


class TaskSchedule(Schedule):
    order: Literal["joint", "continual", "sequential"] = "joint"
    learned: list[str] = Field([])  # tasks that the run has from the one that it started from
    continued_rate: float = Field(5e-5, gt=0)  # AdamW's, in place of the above, on a model from elsewhere


def _entry(value: Any) -> Any:
    if isinstance(value, dict) and not isinstance(value.get("use"), str):
        raise ValueError("an objective needs `use`, with a name or a Python file")
    return {"use": value} if isinstance(value, str) else value


class Task(Section):
    """A step trains one task. Its first objective makes the examples, and each one labels them."""

    objectives: list[Annotated[dict[str, Any], BeforeValidator(_entry)]] = Field(min_length=1)
    share: float = Field(1, ge=0)  # of the steps, in the joint order. 0 leaves it out


class EncoderRecipe(Section):
    model: Shape
    data: Data
    schedule: TaskSchedule
    tasks: dict[Annotated[str, StringConstraints(pattern=r"^\w+$")], Task] = Field(min_length=1, max_length=MOST_TASKS)
    parallel: Parallel = Parallel()
    seed: int = Field(0, ge=0)

    @property
    def positions(self) -> int:
        default = 0 if self.model.towers else self.data.length
        return default if self.model.positions is None else self.model.positions

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if any(stage.decoder or not stage.encoder for stage in self.schedule.stages):
            raise ValueError("each stage of an encoder needs `encoder` layers, and no `decoder`")
        if self.positions < self.data.length and (self.positions or not self.model.towers):
            raise ValueError("model.positions is less than data.length")
        if self.model.towers and (self.model.words or self.model.task_embeddings):
            raise ValueError("a model with towers has neither words nor task embeddings")
        if self.model.towers and self.model.towers.memory > self.data.length:
            raise ValueError("the memory is longer than data.length")
        return self
