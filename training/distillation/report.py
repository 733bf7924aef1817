"""A result's page: its table, and plots of score against size and against latency."""

import math
from importlib import resources
from typing import Any

from jinja2 import Template

from pipeline.distilling import table_of

_AXES = {"size": "parameters without embeddings", "p95_ms": "p95 latency, ms"}


def page(scores: dict[str, Any]) -> str:
    rows = [row | {"score": row["metrics"][scores["metric"]]} for row in scores["models"] if "metrics" in row]
    low, high = (pick(row["score"] for row in rows) + margin for pick, margin in ((min, -0.01), (max, 0.01)))
    high = min(high, 1)
    rows = [row | {"y": 100 * (high - row["score"]) / (high - low)} for row in rows]
    plots = []
    for key, title in _AXES.items():
        shown = [row for row in rows if key in row]
        first, last = (
            pick(math.log10(row[key]) for row in shown) + margin for pick, margin in ((min, -0.2), (max, 0.4))
        )
        marks = (digit * 10.0**power for power in range(math.floor(first), math.ceil(last)) for digit in (1, 3))
        plots.append(
            {
                "title": title,
                "points": [row | {"x": 100 * (math.log10(row[key]) - first) / (last - first)} for row in shown],
                "marks": [
                    (100 * (at - first) / (last - first), _short(mark))
                    for mark in marks
                    if first < (at := math.log10(mark)) < last
                ],
            }
        )
    template = Template((resources.files(__package__) / "report.html").read_text("utf-8"), autoescape=True)
    levels = [(100 * k / 4, 100 * (high - k * (high - low) / 4)) for k in range(5)]
    (headers, table), baselines = table_of(scores), [row for row in rows if "size" not in row]
    return template.render(scores=scores, headers=headers, table=table, plots=plots, levels=levels, baselines=baselines)


def _short(number: float) -> str:
    return next(
        (f"{number / unit:g}{name}" for unit, name in ((1e9, "B"), (1e6, "M"), (1e4, "0k")) if number >= unit),
        f"{number:g}",
    )
