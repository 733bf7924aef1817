"""report.html: what each stage kept, why the rest was dropped, and examples of each. One file, with no scripts."""

from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment

from pipeline.sampling import draw
from pipeline.verdicts import KEPT, REASONS
from pipeline.workspace.parts import Part

Examples = dict[str, list[tuple[float, str, str, str]]]  # by verdict: draw, url, title, start of the text

_EXAMPLES, _LONGEST = 5, 300


def examples_of(part: Part) -> Examples:
    reason = part.verdicts("quality").reason
    drawn = draw(part.outputs["extract"].read(["digest"])["digest"].to_numpy(), "report")
    order = drawn.argsort(kind="stable")
    chosen = np.zeros(len(reason), bool)
    for code in np.unique(reason):
        chosen[order[reason[order] == code][:_EXAMPLES]] = True
    examples: Examples = {}
    for rows, table in part.documents(chosen, ["url", "title", "text"]):
        for row, document in zip(rows, table.to_pylist(), strict=True):
            url, title, text = ((value or "")[:_LONGEST] for value in document.values())
            verdict = "kept" if reason[row] == KEPT else REASONS[reason[row]]
            examples.setdefault(verdict, []).append((drawn[row], url, title, text))
    return examples


def merge(first: Examples, second: Examples) -> Examples:
    return {verdict: sorted(first.get(verdict, []) + second.get(verdict, []))[:_EXAMPLES] for verdict in first | second}


def write(path: Path, manifest: dict[str, Any], examples: Examples) -> None:
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["number"] = "{:,}".format
    template = environment.from_string((resources.files(__package__) / "report.html").read_text("utf-8"))
    path.write_text(template.render(manifest | {"examples": examples}), "utf-8")
