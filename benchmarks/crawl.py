"""What each way of reading a crawl costs, on a local server, with one page in twenty Chinese.

    python -m benchmarks.crawl DATA

The other pages are DATA/foreign, many times over. Times are of one core, without the server's.
"""

import argparse
import gzip
import io
import random
import re
import tempfile
import time
from pathlib import Path

from benchmarks.timing import WENMAI, cpu_seconds, measure
from pipeline.crawl.client import Client
from pipeline.crawl.reading import read_stream
from pipeline.extract import blocks, markup
from pipeline.extract.documents import documents
from pipeline.readers.charset import decode
from pipeline.readers.kinds import read
from pipeline.settings.sections import Crawl, Extract
from pipeline.workspace.batches import CRAWL_SCHEME, Source
from tests.common_crawl import Server

LABELLED, UNLABELLED = "CC-MAIN-2026-51", "CC-MAIN-2017-51"
_PAGES, _FILES = 6000, 2


def pages(folder: Path, language: str) -> list[tuple[bytes, str, str]]:
    bodies = [r.body for path in sorted(folder.glob("*.warc.gz")) for r in read(str(path), 1 << 20) if r.body]
    parsed = (markup.parse(decode(body) or body.decode(errors="replace")) for body in bodies)
    texts = (blocks.of_markup(one[1]).text.tobytes().decode() if one else "" for one in parsed)
    return [(body, text, language) for body, text in zip(bodies, texts, strict=True)]


def speed(server: Server, path: str, label: str) -> None:
    def decompress() -> int:
        with gzip.open(io.BytesIO(server.files[path])) as file:
            return sum(iter(lambda: len(file.read(1 << 20)), 0))

    def extract() -> None:
        client, source = Client(Crawl(base_url=server.url)), Source(uri=CRAWL_SCHEME + path, size=0, version="warc")
        list(documents([source], 1, Extract(), lambda source, limit: read_stream(client, source, limit)))

    stored = len(server.files[path]) / 1e6
    alone, ours = (cpu_seconds(work, time.thread_time) for work in (decompress, extract))
    print(f"| {label} | {stored:.0f} MB | {stored / alone:.0f} MB/s | {stored / ours:.0f} MB/s | {alone / ours:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    data, rng = parser.parse_args().data, random.Random(0)
    chinese, foreign = pages(data / "crawl", "zho"), pages(data / "foreign", "eng")
    mix = rng.sample(chinese, _PAGES // 20) + rng.choices(foreign, k=_PAGES - _PAGES // 20)
    mix = [(f"https://site{number}.example/", *page) for number, page in enumerate(rng.sample(mix, len(mix)))]
    with Server() as server, tempfile.TemporaryDirectory() as scratch:
        print("| | stored | gzip alone | read and extracted | ratio |")
        speed(server, server.publish(LABELLED, mix, _FILES)[0], "with labels")
        speed(server, server.publish(UNLABELLED, mix[: _PAGES // _FILES], 1, labelled=False)[0], "without")
        print("| way | requests | MB | seconds of extract, with Spark's start |")
        for way in ("warc", "wet", "index"):
            server.log, server.sent = [], 0
            flags = [f"--set=crawl.{pair}" for pair in (f"base_url={server.url}", f"source={way}")]
            cost = measure(
                [WENMAI, "corpus", LABELLED, "--all", "--out", Path(scratch, way), "--until=extract", *flags]
            )
            seconds = re.search(r"extract: read .* \((.+) s\)", cost.log)[1]
            print(f"| {way} | {len(server.log)} | {server.sent / 1e6:.1f} | {seconds} |")


if __name__ == "__main__":
    main()
