"""The commands of the corpus. Small is 300 pages with a brief fit, and large is 16,284 with the default one."""

import json
import subprocess
from itertools import islice
from pathlib import Path

from benchmarks.interfaces.table import Column
from benchmarks.made_up_pages import enlarge, pages_in
from benchmarks.timing import WENMAI
from pipeline.demo.sample import warc_record


def some_pages(folder: Path, target: Path, count: int, start: int = 0) -> Path:
    target.write_bytes(b"".join(warc_record(*page) for page in islice(pages_in(folder), start, start + count)))
    return target


def time_corpus(column: Column) -> None:
    data, time, workspace = column.data, column.time, column.path("workspace")
    time("`--help`", "--help", target=0.3, repeats=5)
    if column.size == "small":
        time("`demo`", "demo", "--out", column.path("demo"))
        pages = some_pages(data / "crawl", column.path("pages.warc.gz"), 300)
        fit = ("--reference", data / "reference/zhwiki.jsonl.gz", "--set=gpt.tokens=50000")
    else:
        pages, fit = enlarge(data / "crawl", column.path("pages"), range(6)), ("--reference", data / "reference")
    corpus = ("corpus", "--out", workspace)
    time("`preview`", "preview", pages)
    time("`corpus --dry-run`", *corpus, pages, "--dry-run")
    time("`corpus --until dedup`", *corpus, pages, "--until=dedup")
    time("`corpus`, the rest with fitting", *corpus, *fit)
    time("`corpus` again", *corpus, pages)
    time("`corpus`, 100 pages more", *corpus, some_pages(data / "gold", column.path("more.warc.gz"), 100), target=40)
    time("`corpus`, a new threshold", *corpus, "--set=quality.threshold=0.65")
    time("`run`, 6 steps", "run", "--out", workspace, "--name=run", "--set=train.steps=6")

    url = json.loads(subprocess.check_output([WENMAI, "docs", workspace]).splitlines()[-1])["url"]
    time("`status`", "status", workspace, target=1, repeats=3)
    time("`status --verify`", "status", workspace, "--verify")
    time("`docs`, to the last record", "docs", workspace, repeats=3)
    time("`docs --all`", "docs", workspace, "--all")
    time("`explain`", "explain", workspace, url, target=1, repeats=3)
    time("`compare`", "compare", workspace)
    time("`accept`", "accept", workspace)
    time("`remove`", "remove", workspace, "--url", url)
    time("`remove --purge`", "remove", workspace, "--url", url, "--purge", "--yes")
    time("`prune`", "prune", workspace, "--keep=1", "--yes")
    time("`doctor`", "doctor", workspace)
