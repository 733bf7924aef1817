"""A task's example, whatever the file that it came from."""

from typing import Any, Literal, NamedTuple

Kind = Literal["classification", "pairs", "tagging", "answering", "generation"]
ONE_LABEL = ("classification", "pairs")  # the kinds that have one for a whole example


class Entity(NamedTuple):
    start: int
    end: int  # the character after it
    type: str


class Answer(NamedTuple):
    text: str
    start: int  # -1 if the passage does not have it word for word


class Example(NamedTuple):
    """To answer, `text` is the question and `second` the passage."""

    text: str
    second: str | None = None
    gold: Any = None  # a label, entities, answers or a target. None if the file gives none
