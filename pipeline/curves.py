"""A run's loss curves, as one page with no scripts."""

from importlib import resources
from itertools import pairwise
from typing import Any

from jinja2 import Template

_MOST_POINTS = 1000


def page(name: str, lines: list[dict[str, Any]]) -> str:
    """`lines` are those of metrics.jsonl. The plot is a box of 100 by 100."""
    losses = [line[key] for line in lines for key in ("loss", "eval_loss") if key in line]
    low, high, steps = min(losses), max(losses), max(lines[-1]["step"], 1)

    def points(key: str) -> str:
        own = [line for line in lines if key in line]
        shown = [*own[:: len(own) // _MOST_POINTS + 1], *own[-1:]]
        return " ".join(
            f"{100 * one['step'] / steps:.2f},{100 * (high - one[key]) / (high - low or 1):.2f}" for one in shown
        )

    template = Template((resources.files(__package__) / "curves.html").read_text("utf-8"), autoescape=True)
    return template.render(
        name=name,
        last=lines[-1],
        held_out=next((line["eval_loss"] for line in reversed(lines) if "eval_loss" in line), None),
        training_points=points("loss"),
        held_out_points=points("eval_loss"),
        losses=[(at, high - (high - low) * at / 100) for at in range(0, 101, 25)],
        stages=[(100 * a["step"] / steps, b["layers"]) for a, b in pairwise(lines) if a["stage"] != b["stage"]],
    )
