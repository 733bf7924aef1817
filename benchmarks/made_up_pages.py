"""Any number of pages, made from real ones."""

import random
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from pipeline.demo.sample import warc_record
from pipeline.readers.charset import encoding_of, han_evidence
from pipeline.readers.kinds import read

# Only characters of one group take each other's places, so the text stays fluent enough to pass the models.
_ALIKE = (
    "一二三四五六七八九十", "大小新老好", "他她你我", "年月日天", "和与及或", "上下中内里外", "前后东西南北",
    "在从对为把", "是有", "也都就还又", "这那该各", "个种次位些", "会能要可", "，、；",
)  # fmt: skip


def pages_in(folder: Path) -> Iterator[tuple[str, bytes]]:
    for path in sorted(folder.glob("*.warc.gz")):
        yield from _pages(path)


def enlarge(source: Path, target: Path, copies: range) -> Path:
    """Each copy exchanges common characters in its own way, so that copies are not duplicates."""
    if not target.exists():
        (unfinished := target.with_suffix(".partial")).mkdir(parents=True, exist_ok=True)
        with ProcessPoolExecutor() as pool:
            list(pool.map(partial(_copy, unfinished, copies), sorted(source.glob("*.warc.gz"))))
        unfinished.rename(target)
    return target


def _pages(path: Path) -> list[tuple[str, bytes]]:
    return [(record.url, record.body) for record in read(str(path), 10 << 20) if record.body]


def _copy(target: Path, copies: range, path: Path) -> None:
    pages = [(url, body, encoding_of(han_evidence(body) or b"")) for url, body in _pages(path)]
    pages = [(url, _codes(body.decode(encoding, "replace")), encoding) for url, body, encoding in pages]
    for copy in copies:
        rng = random.Random(copy)
        exchange = np.arange(sys.maxunicode + 1, dtype=np.uint32)
        for group in _ALIKE:
            exchange[_codes(group)] = _codes("".join(rng.sample(group, len(group))))
        with (target / f"{copy}-{path.name}").open("wb") as file:
            for url, codes, encoding in pages:
                text = exchange[codes].tobytes().decode("utf-32-le")
                file.write(warc_record(f"{url}#{copy}", text.encode(encoding, "replace")))


def _codes(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le"), np.uint32)
