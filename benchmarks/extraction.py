"""F1 and speed of Wenmai's extractor beside its peers, on the same decoded pages, in one run.

    python -m benchmarks.extraction DATA

Peers that are not installed are left out: pip install trafilatura resiliparse magic-html. The shipped weights were
fitted on the gold pages, so Wenmai's F1 here is no estimate for new sites: `fitting.extractor --validate` gives that.
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from statistics import mean

from fitting.extractor import f1
from fitting.labelled_pages import read_lines, read_pages
from pipeline.extract.main_text import of_html

Extractor = Callable[[str, str, bool], tuple[str, str]]  # from page, URL and whether it is a forum, to title and text


def extractors() -> Iterator[tuple[str, Extractor]]:
    yield "Wenmai", lambda page, url, _: (of_html(page, url) or ("", ""))[:2]
    with suppress(ImportError):
        import trafilatura

        yield "trafilatura", lambda page, *_: ("", trafilatura.extract(page, favor_precision=True) or "")
    with suppress(ImportError):
        from resiliparse.extract.html2text import extract_plain_text

        yield "resiliparse", lambda page, *_: ("", extract_plain_text(page, main_content=True, list_bullets=False))
    with suppress(ImportError):
        from magic_html import GeneralExtractor
        from selectolax.lexbor import LexborHTMLParser

        def magic(page: str, url: str, forum: bool) -> tuple[str, str]:
            with suppress(Exception):
                found = GeneralExtractor().extract(page, base_url=url, html_type="forum" if forum else "article")
                return found["title"] or "", LexborHTMLParser(found["html"]).text()
            return "", ""

        yield "magic-html, told which pages are forums", magic


def main(data: Path) -> None:
    gold, answers = read_pages(data / "gold"), read_lines(data / "gold/gold.jsonl.gz")
    crawl = list(read_pages(data / "crawl").items())[::10]
    print("| | F1 | F1 on forums | MB/s on gold | MB/s on crawl |\n|---|---|---|---|---|")
    for name, extract in extractors():
        extract(gold[answers[0]["url"]], "", False)
        started = time.process_time()
        found = [extract(gold[a["url"]], a["url"], a["page_type"] == "forum") for a in answers]
        between = time.process_time()
        for url, page in crawl:
            extract(page, url, False)
        seconds = between - started, time.process_time() - between
        sizes = (sum(len(page.encode()) for page in pages) / 1e6 for pages in (gold.values(), dict(crawl).values()))
        speeds = " | ".join(f"{size / taken:.1f}" for size, taken in zip(sizes, seconds, strict=True))
        pairs = list(zip(found, answers, strict=True))
        scores = [max(f1(text, a["text"]), f1(title + text, a["text"])) for (title, text), a in pairs]
        forums = [score for score, a in zip(scores, answers, strict=True) if a["page_type"] == "forum"]
        print(f"| {name} | {mean(scores):.3f} | {mean(forums):.3f} | {speeds} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
