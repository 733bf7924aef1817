"""What the user asks of `distill`, from the command line or the DAG, and the table of what came of it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from pipeline.errors import UsageError
from pipeline.settings.loading import describe

if TYPE_CHECKING:
    from pipeline.tasks.reading import Task

Method = Literal["kd", "prune", "autodisc", "multi-teacher", "virt"]
_FEWEST_EXAMPLES = 20


class Request(BaseModel, frozen=True, allow_inf_nan=False):
    teacher: str
    method: Method
    task: Path
    out: Path
    student: str | None = None  # the model that it starts from
    corpus: str | None = None  # a workspace
    keep: float | None = Field(None, gt=0, le=1)  # of the teacher's parameters, without the embeddings
    budget_ms: float | None = Field(None, gt=0)
    candidates: int = Field(1, ge=1, le=10_000)  # in a request that has to be answered within the budget

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        if self.keep and self.budget_ms:
            raise ValueError("give a size to keep or a budget, not both")
        if self.student and self.method in ("prune", "autodisc"):
            raise ValueError(f"{self.method} cuts its student out of the teacher, and takes no other")
        return self

    def check(self, task: Task) -> None:
        if task.kind == "generation":
            raise UsageError(f"Students are encoders, which cannot generate as the task {task.name} asks.")
        if self.method == "virt" and task.kind != "pairs":
            raise UsageError(f"virt needs pairs of texts, and the task {task.name} is {task.kind}.")
        if len(task.train) < _FEWEST_EXAMPLES:
            raise UsageError(f"The task {task.name} has {len(task.train)} examples, too few to hold some out.")

    @classmethod
    def of(cls, **fields: object) -> Request:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise UsageError(f"Cannot distil: {describe(error)}.") from None


def table_of(scores: dict[str, Any]) -> tuple[tuple[str, ...], list[tuple[Any, ...]]]:
    """Its headers and rows. Parameters are without the embeddings."""

    def shown(value: float | None, factor: float, digits: int = 1) -> float | None:
        return None if value is None else round(value * factor, digits)

    metrics = scores["models"][0]["metrics"]
    return ("model", "format", *metrics, "held out", "parameters", "MB", "p95 ms", ""), [
        (
            row["model"],
            row.get("precision"),
            *(shown(row.get("metrics", {}).get(name), 100) for name in metrics),
            shown(row.get("held_out"), 100),
            row.get("size"),
            shown(row.get("bytes"), 1e-6),
            shown(row.get("p95_ms"), 1, 2),
            "chosen" * row.get("chosen", False),
        )
        for row in scores["models"]
    ]
