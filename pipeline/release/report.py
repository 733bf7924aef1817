"""report.html: what each stage kept, why the rest was dropped, and examples of each. One file, with no scripts."""

from importlib import resources
from typing import Any

import numpy as np
from jinja2 import Environment

from pipeline.progress import log
from pipeline.sampling import draw
from pipeline.verdicts import KEPT, REASONS, Verdicts
from pipeline.workspace import vital
from pipeline.workspace.parts import Part
from pipeline.workspace.storage import Place, replacing

Examples = dict[str, list[dict[str, Any]]]  # by verdict: draw, part, id, url, title, start of the text

_EXAMPLES, _LONGEST = 5, 300


def examples_of(part: Part, verdicts: Verdicts) -> Examples:
    """Never of a document that was taken down, or of a copy of one."""
    reason = verdicts.reason
    drawn = draw(part.outputs["extract"].read(["digest"])["digest"].to_numpy(), "report")
    shown = ~verdicts.dropped_as("removed")
    if "takedown" in verdicts.notes:
        shown &= verdicts.notes["takedown"].is_null().to_numpy()
    order = np.flatnonzero(shown)[drawn[shown].argsort(kind="stable")]
    chosen = np.zeros(len(reason), bool)
    for code in np.unique(reason):
        chosen[order[reason[order] == code][:_EXAMPLES]] = True
    examples: Examples = {}
    for rows, table in part.documents(chosen, ["id", "url", "title", "text"], verdicts.trimmed):
        for row, document in zip(rows, table.to_pylist(), strict=True):
            example = {name: (value or "")[:_LONGEST] for name, value in document.items()}
            verdict = "kept" if reason[row] == KEPT else REASONS[reason[row]]
            examples.setdefault(verdict, []).append(example | {"draw": drawn[row], "part": part.name})
    return examples


def merge(first: Examples, second: Examples) -> Examples:
    both = {verdict: first.get(verdict, []) + second.get(verdict, []) for verdict in first | second}
    return {verdict: sorted(found, key=lambda e: (e["draw"], e["id"]))[:_EXAMPLES] for verdict, found in both.items()}


def write(folder: Place, manifest: dict[str, Any], examples: Examples) -> None:
    """The examples are stored beside the page, so that a purge can write it again without some."""
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["number"] = "{:,}".format
    template = environment.from_string((resources.files(__package__) / "report.html").read_text("utf-8"))
    vital.write(folder / "examples.json", examples)
    with replacing(folder / "report.html") as temporary:
        temporary.write_text(template.render(manifest | {"examples": examples}), "utf-8")


def stored_examples(folder: Place) -> Examples:
    return vital.read(folder / "examples.json") or {}


def is_whole(folder: Place) -> bool:
    page = folder / "report.html"
    return page.is_file() and page.read_bytes().endswith(b"</html>")


def mend(folder: Place, manifest: dict[str, Any]) -> bool:
    if is_whole(folder):
        return False
    log.warning("%s is missing or cut short, and is rebuilt.", folder / "report.html")
    write(folder, manifest, stored_examples(folder))
    return True
