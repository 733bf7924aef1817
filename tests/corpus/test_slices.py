"""A huge file is spread over many parts, and many tiny ones share few."""

import gzip
import json
import random
from compression import zstd

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.demo.sample import warc_record
from pipeline.fetch.listing import list_sources
from pipeline.fetch.plan import into_parts
from pipeline.readers import slices
from pipeline.readers.kinds import read
from pipeline.settings.sections import Settings
from pipeline.workspace.batches import Source

SETTINGS = Settings(fetch={"part_mb": 0.02}, extract={"max_mb": 0.03})
LIMIT = SETTINGS.extract.max_bytes


def lines(rows, end="\n"):
    return "".join(json.dumps(row, ensure_ascii=False) + end for row in rows)


def parquet(rows, group):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows), sink, row_group_size=group)
    return sink.getvalue().to_pybytes()


def warc(rows):
    return b"".join(warc_record(row["url"], row["text"].encode()) for row in rows)


FILES = {
    "plain.jsonl": lambda rows: lines(rows).encode(),
    "windows.jsonl": lambda rows: lines(rows, "\r\n\r\n").encode("utf-8-sig").rstrip(),
    "gbk.jsonl": lambda rows: lines(rows).encode("gb18030"),
    "wide.jsonl": lambda rows: lines(rows).encode("utf-16"),
    "array.json": lambda rows: json.dumps(rows, indent=1).encode(),
    "a.jsonl.gz": lambda rows: gzip.compress(lines(rows).encode()),
    "a.jsonl.zst": lambda rows: zstd.compress(lines(rows).encode()),
    "cut.jsonl.gz": lambda rows: gzip.compress(lines(rows).encode())[:-20_000],
    "groups.parquet": lambda rows: parquet(rows, 37),
    "one.parquet": lambda rows: parquet(rows, 10_000),
    "members.warc.gz": warc,
    "plain.warc": lambda rows: gzip.decompress(warc(rows)),
}


@pytest.mark.parametrize("name", FILES)
def test_the_slices_of_a_file_are_its_records_in_whatever_order_they_are_read(tmp_path, articles, name, monkeypatch):
    monkeypatch.setattr(slices, "_SAMPLE", 70_000)
    texts = [*articles[:150], "长" * 200_000, *articles[150:300]]
    (tmp_path / name).write_bytes(
        FILES[name]([{"url": f"https://a.example/{i}", "text": t} for i, t in enumerate(texts)])
    )
    parts = into_parts(list_sources([str(tmp_path)]), SETTINGS)
    assert len(parts) > 8
    whole = list(read(str(tmp_path / name), LIMIT))
    assert "too_large" in {record.reason for record in whole}

    for order in (range(len(parts)), random.Random(0).sample(range(len(parts)), len(parts))):
        found = {at: list(slices.read_source(*parts[at], LIMIT)) for at in order}
        numbered = [pair for at in sorted(found) for pair in found[at]]
        assert [record for _, record in numbered] == whole
        assert len({number for number, _ in numbered}) == len(whole)
        assert max(map(len, found.values())) < len(whole) / 3


def test_a_worker_reads_a_stream_once_for_all_its_slices(tmp_path, articles, monkeypatch):
    (tmp_path / "a.jsonl.gz").write_bytes(FILES["a.jsonl.gz"]([{"text": text} for text in articles[:300]]))
    parts = into_parts(list_sources([str(tmp_path)]), SETTINGS)
    opened = []
    monkeypatch.setattr(slices, "read", lambda *arguments: opened.append(arguments) or read(*arguments))
    assert all(list(slices.read_source(source, LIMIT)) for (source,) in parts[::2])
    assert len(opened) == 1


def test_a_small_batch_still_has_work_for_several_cores(tmp_path, articles):
    (tmp_path / "a.jsonl").write_text(lines([{"text": articles[1]}]) * (20_000_000 // len(articles[1].encode())))
    assert len(into_parts(list_sources([str(tmp_path)]), Settings())) == 8


@pytest.mark.parametrize(("files", "size", "parts"), [(100_000, 2000, 50), (1000, 500 << 20, 1000)])
def test_many_files_need_no_more_parts_than_their_size_asks(files, size, parts, monkeypatch):
    monkeypatch.setattr(slices, "open_raw", None)  # planning them opens none
    sources = [Source(uri=f"/{i}.warc.gz", size=size, version="", index=i) for i in range(files)]
    assert len(into_parts(sources, Settings())) == parts
