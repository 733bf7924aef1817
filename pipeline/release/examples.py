"""The documents that a report shows: some of each verdict, those nearest each threshold, and a few more."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.extract.personal import mask
from pipeline.sampling import draw
from pipeline.verdicts import REASONS, RULES, Verdicts
from pipeline.workspace.parts import Part

Examples = dict[str, list[dict[str, Any]]]  # by group. The lowest `order` in a group is shown first.

_IN_GROUP = {"verdict": 5, "near": 2, "clusters": 10, "flipped": 100}
_LONGEST, _MARGIN = 300, 100  # a number that is cut in two could not be masked
_SUSPECT = 0.5  # of the filter's limit for sensitive terms


def examples_of(part: Part, verdicts: Verdicts, flipped: list[str]) -> Examples:
    """Never of a document that was taken down, or of a copy of one. `flipped` are ids that the classifier names."""
    allowed = ~verdicts.dropped_as("removed")
    if "takedown" in verdicts.notes:
        allowed &= verdicts.notes["takedown"].is_null().to_numpy()
    chosen: dict[int, list[tuple[str, dict[str, float]]]] = {}
    for group, members, order, value in _groups(part, verdicts, flipped):
        rows = np.flatnonzero(members & allowed)
        for row in rows[order[rows].argsort(kind="stable")[: _most(group)]].tolist():
            facts = {"order": float(order[row])} | ({} if value is None else {"value": float(value[row])})
            chosen.setdefault(row, []).append((group, facts))

    scores = verdicts.scores
    suspect = (scores["sensitive"] > _SUSPECT * part.settings.filter.max_sensitive) | (scores["blocked"] > 0)
    suspect |= scores["planted"] > 0
    wanted = np.isin(np.arange(len(allowed)), list(chosen))
    examples: Examples = {}
    for rows, table in part.documents(wanted, ["id", "url", "title", "text"], verdicts.trimmed):
        for row, document in zip(rows.tolist(), table.to_pylist(), strict=True):
            texts = {"url": unquote(document["url"] or ""), "title": document["title"], "text": document["text"]}
            shown = {name: mask(text[: _LONGEST + _MARGIN])[:_LONGEST] for name, text in texts.items()}
            for group, facts in chosen[row]:
                about = {"id": document["id"], "part": part.name, "sensitive": bool(suspect[row])}
                examples.setdefault(group, []).append(shown | about | facts)
    return examples


def merge(first: Examples, second: Examples) -> Examples:
    both = {group: first.get(group, []) + second.get(group, []) for group in first | second}
    return {group: sorted(own, key=lambda e: (e["order"], e["id"]))[: _most(group)] for group, own in both.items()}


def _groups(
    part: Part, verdicts: Verdicts, flipped: list[str]
) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray | None]]:
    """Each group's name, its documents, their order, and the score to show with them."""
    keys = part.outputs["extract"].read(["id", "digest"])
    drawn = draw(keys["digest"].to_numpy(), "report")
    yield "flipped", pc.is_in(keys["id"], pa.array(flipped, pa.string())).to_numpy(), drawn, None
    yield "verdict kept", verdicts.kept, drawn, None
    for reason in REASONS:
        yield f"verdict {reason}", verdicts.dropped_as(reason), drawn, None
    sizes = verdicts.scores["cluster_size"]
    yield "clusters", sizes > 1, drawn - sizes, sizes

    perplexity = verdicts.scores["perplexity"]
    yield "near perplexity passed", verdicts.left_after["perplexity"], -perplexity, perplexity
    yield "near perplexity dropped", verdicts.dropped_as("perplexity"), perplexity, perplexity

    # A document that two rules drop says nothing of either threshold.
    broken = {
        rule: rule.breaks(verdicts.scores[rule.score], part.settings) for rule in RULES if rule.score in verdicts.scores
    }
    only_one = np.sum(list(broken.values()), axis=0) == 1
    for rule, breaks in broken.items():
        if rule.fixed_limit is None:
            score = verdicts.scores[rule.score]
            distance = np.abs(score - rule.limit(part.settings))
            yield f"near {rule.score} passed", verdicts.left_after[rule.stage] & ~np.isnan(score), distance, score
            yield f"near {rule.score} dropped", breaks & only_one, distance, score


def _most(group: str) -> int:
    return _IN_GROUP[group.partition(" ")[0]]
