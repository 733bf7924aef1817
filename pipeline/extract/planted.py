"""Counts the names of betting and adult sites on a whole page.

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
def patterns() -> dict[str, tuple[str, float]]:
    table = tomllib.loads((resources.files(__package__) / "planted.toml").read_text("utf-8"))
    return {
        name: ("|".join(group["patterns"].split()).format_map(table["parts"]), group["weight"])
        for name, group in table.items()
        if name != "parts"
    }


def count(pages: list[str]) -> np.ndarray:
    folded = pa.array(list(Chars.of(pages, views.folded_in_lines()).strings()), pa.large_string())
    suspect = pc.match_substring_regex(folded, "|".join(p for p, weight in patterns().values() if weight > 0))
    counts, texts = np.zeros(len(pages)), folded.filter(suspect)
    weighed = (weight * pc.count_substring_regex(texts, pattern).to_numpy() for pattern, weight in patterns().values())
    counts[suspect.to_numpy(zero_copy_only=False)] = np.floor(np.maximum(sum(weighed), 0))
    return counts
