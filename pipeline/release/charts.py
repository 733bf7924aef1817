"""The geometry of the report's two histograms, in a box of 100 by 100."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.perplexity.sampling import keep_chance, thinning_start
from pipeline.release.statistics import BINS_IN_DECADE, QUALITY_BINS, Tallies
from pipeline.settings.sections import Perplexity


@dataclass(frozen=True)
class Histogram:
    bars: list[dict[str, Any]]  # label, passed, dropped
    ticks: list[tuple[float, str]]
    mark: tuple[float, str]  # where dropping starts
    curve: list[tuple[float, float]]

    @property
    def highest(self) -> int:
        return max(1, *(bar["passed"] + bar["dropped"] for bar in self.bars))


def perplexity(manifest: dict[str, Any]) -> Histogram:
    tallies, normal = manifest["statistics"], manifest["fits"]["calibration"]["percentiles"]
    settings = Perplexity(**manifest["settings"]["perplexity"])
    start = BINS_IN_DECADE * np.log10(thinning_start(normal, settings))
    used = [int(at) for side in ("passed", "dropped") for at in tallies[f"perplexity_{side}"]]
    first, end = min([*used, int(start) - 4]) - 1, max([*used, int(start) + 8]) + 2

    def place(at: float) -> float:
        return round(100 * (at - first) / (end - first), 2)

    def value(at: float) -> str:
        return f"{10 ** (at / BINS_IN_DECADE):,.0f}"

    round_values = (digit * 10**power for power in range(12) for digit in (1, 2, 5))
    ticks = [(place(BINS_IN_DECADE * np.log10(v)), f"{v:,}") for v in round_values]
    along = np.linspace(first, end, 200)
    chances = keep_chance(10 ** (along / BINS_IN_DECADE), normal, settings)
    return Histogram(
        _bars(tallies, "perplexity", {at: f"{value(at)} to {value(at + 1)}" for at in range(first, end)}),
        [tick for tick in ticks if 1 < tick[0] < 99],
        (place(start), f"thinning starts at {value(start)}"),
        [(place(at), round(100 * chance, 1)) for at, chance in zip(along.tolist(), chances.tolist(), strict=True)],
    )


def quality(manifest: dict[str, Any]) -> Histogram:
    threshold = manifest["settings"]["quality"]["threshold"]
    labels = {at: f"{at / QUALITY_BINS:g} to {(at + 1) / QUALITY_BINS:g}" for at in range(QUALITY_BINS)}
    ticks = [(float(at), f"{at / 100:g}") for at in range(0, 101, 20)]
    return Histogram(
        _bars(manifest["statistics"], "quality", labels), ticks, (100 * threshold, f"threshold {threshold:g}"), []
    )


def _bars(tallies: Tallies, score: str, labels: dict[int, str]) -> list[dict[str, Any]]:
    sides = ("passed", "dropped")
    return [
        {"label": label} | {s: tallies[f"{score}_{s}"].get(str(at), 0) for s in sides} for at, label in labels.items()
    ]
