"""Junk at article length, by kind. No model or pattern is fitted on any of it.

`written/` is model-written, apart from the phrases that the classifier's junk is made from. The other kinds are made
from the gold articles.
"""

import random
import re
from pathlib import Path

from benchmarks.made_up_text import edited, rows

_SENTENCE = re.compile(r"[^。！？\n]+[。！？]?")
_EACH = 100


def written() -> dict[str, list[str]]:
    files = sorted(Path(__file__).with_name("written").glob("*.txt"))
    return {path.stem: path.read_text("utf-8").strip().split("\n\n") for path in files}


def spoilt(data: Path) -> dict[str, list[str]]:
    rng = random.Random(0)
    gold = [row["text"] for row in rows(data / "gold/gold.jsonl.gz") if 500 < len(row["text"]) < 3000]
    articles, characters = rng.sample(gold, _EACH), "".join(gold)

    def shuffled(pieces: list[str]) -> str:
        return "".join(rng.sample(pieces, len(pieces)))

    def paragraph(text: str) -> str:
        return rng.choice([line for line in text.split("\n") if 40 < len(line) < 400] or [text[:100]])

    def typos(text: str) -> str:
        return "".join(rng.choice(characters) if rng.random() < 0.2 else character for character in text)

    return {
        "stitched paragraphs": ["\n".join(map(paragraph, rng.sample(gold, 7))) for _ in articles],
        "stitched sentences": [
            "".join(rng.choice(_SENTENCE.findall(t)) for t in rng.sample(gold, 18)) for _ in articles
        ],
        "shuffled sentences": [shuffled(_SENTENCE.findall(text)) for text in articles],
        "shuffled pairs of characters": [shuffled(re.findall("(?s)..", text)) for text in articles],
        "a fifth typos": [typos(text) for text in articles],
        "a fifth stray characters": [edited(text, len(text) // 5, rng) for text in articles],
    }
