"""A release's histograms and tallies. Each part has its own, which add up, and none grows with the corpus."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from pipeline.urls import host
from pipeline.verdicts import REASONS, Verdicts
from pipeline.workspace.parts import Part

Tallies = Mapping[str, Mapping[str, int]]

BINS_IN_DECADE, QUALITY_BINS = 20, 50
SCRIPTS = {"Simplified": 0.0, "mixed": 0.02, "Traditional": 0.1}  # from which share of Traditional-only characters
_HOSTS_OF_PART, _HOSTS_HELD, _HOSTS_SHOWN = 300, 5000, 15


def tallies_of(part: Part, verdicts: Verdicts) -> Tallies:
    table, scores, kept = part.outputs["extract"].read(["url", "bytes"]), verdicts.scores, verdicts.kept
    whole = table["bytes"].to_numpy().astype(np.int64)
    cut = part.outputs["trim"].read(["bytes_cut"])["bytes_cut"].fill_null(0).to_numpy()
    left = whole - cut * verdicts.trimmed
    hosts = np.array([host(url) for url in table["url"].to_pylist()], object)
    script = np.array(list(SCRIPTS))[np.digitize(scores["traditional"][kept], list(SCRIPTS.values())) - 1]
    perplexity_bins = np.floor(BINS_IN_DECADE * np.log10(np.maximum(scores["perplexity"], 1)))
    quality_bins = np.minimum(np.floor(QUALITY_BINS * scores["quality"]), QUALITY_BINS - 1)

    def count(values: np.ndarray, most: int | None = None) -> dict[str, int]:
        return dict(Counter(filter(None, values.astype(str).tolist())).most_common(most))

    def histogram(bins: np.ndarray, rows: np.ndarray) -> dict[str, int]:
        return count(bins[rows & ~np.isnan(bins)].astype(int))

    return {
        "bytes_after": {
            stage: int((whole if stage in ("extract", "filter") else left)[rows].sum())
            for stage, rows in verdicts.left_after.items()
        },
        "bytes_dropped": {reason: int(left[verdicts.dropped_as(reason)].sum()) for reason in REASONS},
        "perplexity_passed": histogram(perplexity_bins, verdicts.left_after["perplexity"]),
        "perplexity_dropped": histogram(perplexity_bins, verdicts.dropped_as("perplexity")),
        "scored_by": {name: int((~np.isnan(scores[f"{name}_perplexity"])).sum()) for name in ("kenlm", "gpt")},
        "quality_passed": histogram(quality_bins, kept),
        "quality_dropped": histogram(quality_bins, verdicts.dropped_as("low_quality")),
        "scripts": count(script),
        "script_bytes": {name: int(left[kept][script == name].sum()) for name in SCRIPTS},
        "hosts_kept": count(hosts[kept], _HOSTS_OF_PART),
        "hosts_dropped": count(hosts[~kept & ~verdicts.dropped_as("removed")], _HOSTS_OF_PART),
    }


def add(total: dict[str, Counter[str]], tallies: Tallies) -> None:
    for name, counts in tallies.items():
        total.setdefault(name, Counter()).update(counts)
        if len(total[name]) > 2 * _HOSTS_HELD:
            total[name] = Counter(dict(total[name].most_common(_HOSTS_HELD)))


def finished(total: dict[str, Counter[str]]) -> dict[str, Any]:
    """As a manifest has them. The count of a host that is rare in some parts is too low."""
    return {
        name: dict(own.most_common(_HOSTS_SHOWN) if name.startswith("hosts") else own) for name, own in total.items()
    }


def median_perplexity(tallies: Tallies) -> float | None:
    """Of the documents that were scored, to the width of a bin."""
    counts = Counter(tallies["perplexity_passed"]) + Counter(tallies["perplexity_dropped"])
    seen = 0
    for at in sorted(counts, key=int):
        if (seen := seen + counts[at]) >= counts.total() / 2:
            return 10 ** ((int(at) + 0.5) / BINS_IN_DECADE)
    return None
