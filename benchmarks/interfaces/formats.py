"""Each kind of input, with the same text: 20 documents for small, and 6,000 for large."""

import csv
import gzip
import io
import json
import random
from collections.abc import Iterator

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.interfaces.table import Column
from pipeline.demo.pages import page
from pipeline.demo.sample import warc_record
from pipeline.readers.kinds import read
from tests.common_crawl import Server, member, pages_of

CRAWL, NEXT_CRAWL = "CC-MAIN-2026-47", "CC-MAIN-2026-51"


def texts_for(column: Column) -> list[str]:
    files = sorted((column.data / "reference").glob("*.jsonl.gz"))
    texts = [record.text for path in files for record in read(str(path), 10 << 20) if record.text]
    return random.Random(0).sample(texts, column.choose(20, 6000))


def time_files(column: Column) -> None:
    """Through `preview`, where Spark's start does not hide the reader."""
    texts = texts_for(column)
    for number, (kind, files) in enumerate(_inputs(texts)):
        folder = column.path(f"formats/{number}")
        for name, content in files.items():
            with fsspec.open(folder / name, "wb", compression="infer" if name.startswith("rows") else None) as file:
                file.write(content)
        column.time(kind, "preview", folder)


def time_crawls(column: Column) -> None:
    """From a local server, through extract. There are two English pages for each Chinese one."""
    texts = texts_for(column)
    with Server() as server:
        server.publish(CRAWL, pages_of("old", texts))
        for way in ("warc", "wet", "index"):
            flags = (f"--set=crawl.base_url={server.url}", f"--set=crawl.source={way}", "--set=crawl.files=4")
            column.time(f"`{way}`", "corpus", CRAWL, "--out", column.path(f"crawl-{way}"), "--until=extract", *flags)


def _inputs(texts: list[str]) -> Iterator[tuple[str, dict[str, bytes]]]:
    rows = [{"url": f"https://site{number}.example/", "text": text} for number, text in enumerate(texts)]
    pages = [page("新闻", text.split("\n")) for text in texts]
    warc = b"".join(warc_record(row["url"], body) for row, body in zip(rows, pages, strict=True))
    yield "`.warc.gz`", {"a.warc.gz": warc}
    yield "`.warc`", {"a.warc": gzip.decompress(warc)}
    wet = b"".join(member("conversion", row["text"].encode(), Target_URI=row["url"]) for row in rows)
    yield "`.wet.gz`", {"a.wet.gz": wet}
    yield "`.html`", {f"{number}.html": body for number, body in enumerate(pages)}
    yield "`.txt`", {f"{number}.txt": text.encode() for number, text in enumerate(texts)}
    lines = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    for suffix in ("", ".gz", ".zst", ".bz2", ".xz"):
        yield f"`.jsonl{suffix}`", {f"rows.jsonl{suffix}": lines.encode()}
    yield "`.jsonl` in GB18030", {"a.jsonl": lines.encode("gb18030")}
    yield "`.json`", {"a.json": json.dumps(rows, ensure_ascii=False).encode()}
    pq.write_table(pa.Table.from_pylist(rows), parquet := io.BytesIO())
    yield "`.parquet`", {"a.parquet": parquet.getvalue()}
    csv.writer(sheet := io.StringIO()).writerows([("url", "text"), *(row.values() for row in rows)])
    yield "`.csv`", {"a.csv": sheet.getvalue().encode()}
    wiki = "".join(f'<doc id="1" url="{row["url"]}" title="新闻">\n{row["text"]}\n</doc>\n' for row in rows)
    yield "WikiExtractor", {"wiki_00": wiki.encode()}
