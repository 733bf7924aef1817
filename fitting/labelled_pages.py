"""The pages that the extractor is fitted on, with a label for each block."""

import gzip
import json
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

from fitting.made_up_pages import Maker
from pipeline.extract import blocks, markup
from pipeline.extract.lexicon import PHRASE
from pipeline.extract.selection import Described
from pipeline.extract.wording import CHARACTERS, LEGAL_PHRASES, PHRASES
from pipeline.readers.charset import decode
from pipeline.readers.kinds import read

RECURRING = 4  # a line on this many pages is boilerplate
MODEL_LABELS = Path(__file__).with_name("model_labels.jsonl")


@dataclass(frozen=True)
class Example:
    url: str
    kind: str  # gold, model-labelled, listing, article, made-up or clean
    page: Described
    lines: list[str]
    wanted: np.ndarray | None  # for each block; None if only the page has a label
    has_text: bool = True
    answer: dict | None = None  # a gold page's row

    @property
    def site(self) -> str:
        """Folds never split a site. `news.sina.com.cn` and `blog.sina.com.cn` are one."""
        labels = (urlsplit(self.url).hostname or "").split(".")
        if labels[-1] in ("invalid", "example", ""):  # these stand for unknown sites
            return self.url + "".join(self.lines[:5])
        return next(label for label in reversed(labels[:-1]) if label not in ("com", "net", "org", "gov", "edu", "co"))


def read_lines(path: Path) -> list[dict]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def read_pages(folder: Path) -> dict[str, str]:
    records = (record for path in sorted(folder.glob("*.warc.gz")) for record in read(str(path), 10 << 20))
    return {r.url or "": decode(r.body) or r.body.decode(errors="replace") for r in records if r.body}


def describe(url: str, html: str) -> tuple[Described, list[str]]:
    title, body = markup.parse(html) or ("", np.zeros(0, np.uint8))
    page = blocks.of_markup(body)
    return Described(page, title, url), page.lines(slice(None))


def line_keys(lines: list[str]) -> list[str]:
    """How model_labels.jsonl names blocks without holding their text: a checksum, and `+n` for a later copy."""
    sums = [f"{zlib.crc32(''.join(line.split()).encode()):08x}" for line in lines]
    return [f"{key}+{sums[:at].count(key)}".removesuffix("+0") for at, key in enumerate(sums)]


def grams(text: str) -> Counter[str]:
    text = "".join(unicodedata.normalize("NFKC", text).split())
    return Counter(text[i : i + 4] for i in range(len(text) - 3))


def align(page: Described, lines: list[str], text: str) -> np.ndarray:
    """Which blocks make up `text`. Of two copies, the one nearer the middle of the text is taken."""
    left, each = grams(text), [grams(line) for line in lines]
    whole_lines = {"".join(line.split()) for line in text.split("\n")}
    sizes = np.array([found.total() for found in each])
    matched = np.cumsum([size * ((found & left).total() > 0.6 * size) for found, size in zip(each, sizes, strict=True)])
    middle = np.searchsorted(matched, matched[-1] / 2)
    wanted = np.zeros(len(lines), bool)
    for i in sorted(range(len(lines)), key=lambda i: (sizes[i] < 15, abs(i - middle))):
        if sizes[i] == 0:
            wanted[i] = wanted[max(0, i - 1) : i + 2].any() and "".join(lines[i].split()) in whole_lines
        elif (sizes[i] > 6 or wanted[max(0, i - 3) : i + 4].any()) and (each[i] & left).total() >= sizes[i] / 2:
            wanted[i] = True
            left -= each[i]
    # The labelled sets disagree on editors' credits. Wenmai drops them.
    return wanted & ~((page.counts[:, PHRASES] & PHRASE["credit"] > 0) & (page.counts[:, CHARACTERS] < 30))


def recurring(crawl: dict[str, str]) -> Counter[str]:
    """On how many distinct pages each line stands."""
    pages = {tuple(" ".join(line.split()) for line in describe(url, html)[1]) for url, html in crawl.items()}
    return Counter(line for lines in pages for line in set(lines) if line)


def web_pages(data: Path, crawl: dict[str, str], made_up: int) -> Iterator[Example]:
    gold = read_pages(data / "gold")
    for answer in read_lines(data / "gold/gold.jsonl.gz"):
        page, lines = describe(answer["url"], gold[answer["url"]])
        yield Example(answer["url"], "gold", page, lines, align(page, lines, answer["text"]), answer=answer)

    pages, own = crawl | read_pages(data / "foreign"), {row["url"]: row["main"] for row in read_lines(MODEL_LABELS)}
    for url, keys in own.items():
        page, lines = describe(url, pages[url])
        wanted = np.isin(line_keys(lines), keys.split())
        if wanted.sum() != len(keys.split()):
            raise ValueError(f"{url} is no longer cut into the blocks that were labelled")
        yield Example(url, "model-labelled", page, lines, wanted, has_text=bool(keys))

    for row in read_lines(data / "crawl-labels.jsonl"):
        page, lines = describe(row["url"], crawl[row["url"]])
        if row["url"] not in own and lines and row["kind"] == "listing":
            yield Example(row["url"], "listing", page, lines, np.zeros(len(lines), bool), has_text=False)
        elif row["url"] not in own and lines and row["label"] == "keep":
            yield Example(row["url"], "article", page, lines, None)

    # The wording model is fitted on lines that recur more often, so these are as new to it as a new site's would be.
    rare = Described(blocks.of_lines("\n".join(lines := [s for s, n in recurring(crawl).items() if n < RECURRING])))
    legal = rare.counts[:, LEGAL_PHRASES] >= np.maximum(2, rare.counts[:, CHARACTERS] / 40)
    remarks = [row["text_a"] for row in read_lines(data / "tasks/afqmc/dev.jsonl.gz")[:1000]]
    remarks += [turn for row in read_lines(data / "tasks/kdconv/test.jsonl.gz") for turn in row["turns"][:4]]
    remarks += [row["text"] for row in read_lines(data / "tasks/tnews/dev.jsonl.gz")[:2000]]
    maker = Maker(sorted(np.array(lines, object)[legal]), remarks)
    for _ in range(made_up):
        url, html, text = maker.make()
        page, lines = describe(url, html)
        yield Example(url, "made-up", page, lines, align(page, lines, text))


def as_plain_text(example: Example) -> Example:
    """The page as a WET file has it: every block a line, and no tree."""
    lines = [" ".join(line.split()) for line in example.lines]
    return replace(example, page=Described(blocks.of_lines("\n".join(lines))), lines=lines)


def clean_text(url: str, lines: list[str]) -> Example:
    """A document that has nothing to remove."""
    return Example(url, "clean", Described(blocks.of_lines("\n".join(lines))), lines, np.ones(len(lines), bool))
