"""Compares fastText models on real pages, none of which they were fitted on.

    python benchmarks/language.py DATA LID_176_FTZ

DATA has `gold/pages.warc.gz` and `crawl/` (Chinese pages) and `foreign/` (other languages).
"""

import sys
import time
from pathlib import Path

from pipeline.extract.documents import documents
from pipeline.fetch.listing import list_sources
from pipeline.filter.language import identify, load
from pipeline.settings.sections import Extract


def han(text: str) -> int:
    return sum("一" <= c <= "鿿" for c in text)


def texts_with_han(path: Path) -> list[str]:
    tables = documents(list_sources([str(path)]), 1, Extract())
    return [text for table in tables for text in table["text"].to_pylist() if han(text) >= 50]


def main(data: Path, other: str) -> None:
    gold = texts_with_han(data / "gold/pages.warc.gz")
    sets = {
        "gold": gold,
        "crawl": texts_with_han(data / "crawl"),
        "foreign": texts_with_han(data / "foreign"),
        "UTF-8 read as GBK": [text.encode().decode("gbk", "ignore") for text in gold],
        "GBK read as Big5": [text.encode("gbk", "ignore").decode("big5", "ignore") for text in gold],
    }
    print("| called Chinese |", " | ".join(f"{name} ({len(texts):,})" for name, texts in sets.items()), "| texts/s |")
    print("|---" * (len(sets) + 2) + "|")
    for name, path in (("shipped", ""), (Path(other).name, other)):
        load(path)
        identify(gold, path)
        started = time.process_time()
        called = [(identify(texts, path)[0] >= 0.5).sum() for texts in sets.values()]
        rate = sum(map(len, sets.values())) / (time.process_time() - started)
        print(f"| {name} |", " | ".join(f"{count:,}" for count in called), f"| {rate:,.0f} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
