"""Counts the names of betting and adult sites, and the slogans of like trades, on a whole page.

Such sites copy an ordinary article or company page, and plant their names in its title, menus and footer. Extraction
leaves those out of the text, so they are counted before it.
"""

import tomllib
from functools import cache
from importlib import resources

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.text import views
from pipeline.text.chars import Chars


@cache
def patterns() -> list[tuple[str, float]]:
    """Each group as one expression with its weight, the excuses last."""
    table = tomllib.loads((resources.files(__package__) / "planted.toml").read_text("utf-8"))
    parts = table.pop("parts")
    groups = sorted(table.values(), key=lambda group: group["weight"] < 0)
    return [("|".join(group["patterns"].split()).format_map(parts), group["weight"]) for group in groups]


def count(pages: list[str]) -> np.ndarray:
    folded = pa.array(list(Chars.of(pages, views.folded_in_lines()).strings()), pa.large_string())
    total = np.zeros(len(pages))
    for pattern, weight in patterns():
        rows = np.flatnonzero(total >= 1) if weight < 0 else np.arange(len(pages))
        total[rows] += weight * pc.count_substring_regex(folded.take(rows), pattern).to_numpy()
    return np.floor(np.maximum(total, 0))
