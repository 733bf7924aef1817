"""New batches, and the releases that they leave behind."""

import os

import pyarrow.parquet as pq

from tests.command import corpus, deduplicated, manifest, snapshot, wenmai, write_jsonl


def spoil_text(path):
    """Changes a byte of each page of text, so that reading any raises. The file keeps its size."""
    metadata, content = pq.ParquetFile(path).metadata, bytearray(path.read_bytes())
    for group in range(metadata.num_row_groups):
        column = metadata.row_group(group).column(metadata.schema.names.index("text"))
        content[column.data_page_offset + column.total_compressed_size - 1] ^= 0xFF
    path.write_bytes(content)


def test_a_refresh_reads_no_old_text(workspace, articles, tmp_path):
    for path in [
        *workspace.glob("batches/*/extract/*.parquet"),
        *workspace.glob("**/corpus/*.parquet"),
        *workspace.glob("batches/*/release/*.parquet"),
    ]:
        spoil_text(path)
    before = snapshot(workspace / "batches")
    corpus(workspace, write_jsonl(tmp_path / "more.jsonl", articles[:30]))
    assert manifest(workspace, 2)["counts"]["kept"] > manifest(workspace, 1)["counts"]["kept"]
    assert snapshot(workspace / "batches/0001") == before
    reading = wenmai("docs", workspace)
    assert (reading.status, "is damaged" in reading.err) == (1, True)


def test_a_touched_file_adds_nothing_and_a_changed_one_is_noticed_whatever_its_time(articles, tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", articles[1:4])
    first = deduplicated(tmp_path / "w", path)
    path.write_bytes(path.read_bytes())
    assert deduplicated(tmp_path / "w", path, path) == first

    stat = path.stat()
    path.write_text(path.read_text().replace("/a/1", "/a/7"))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert "has changed since it was added" in corpus(tmp_path / "w", path, "--until", "fetch").err
    assert [record["duplicate_of"] for record in deduplicated(tmp_path / "w")[3:]] == [record["id"] for record in first]


def test_a_corpus_that_outgrows_its_models_says_so(workspace, articles, tmp_path):
    assert not manifest(workspace, 1)["warnings"]
    pieces = [text[at : at + 220] for text in articles for at in range(0, len(text) - 220, 220)]
    log = corpus(workspace, write_jsonl(tmp_path / "more.jsonl", pieces[:2500]), "--set", "fetch.part_mb=16").err
    for shown in (log, wenmai("status", workspace).err, (workspace / "releases/2/report.html").read_text()):
        assert all(f"outgrown the {name}" in shown for name in ("classifier", "tokenizer"))


def test_compare_and_prune(workspace, articles, tmp_path):
    corpus(workspace, "--set", "quality.threshold=0.9")
    corpus(workspace, write_jsonl(tmp_path / "more.jsonl", articles[:30]), "--set", "quality.threshold=0.85")
    old, new = (set(pq.read_table(workspace / f"releases/{n}/corpus")["id"].to_pylist()) for n in (1, 3))
    changes = {(record["change"], record["id"]) for record in wenmai("compare", workspace, 1, 3, "--docs").records}
    assert changes == {("added", i) for i in new - old} | {("removed", i) for i in old - new}
    lines = [line.split() for line in wenmai("compare", workspace, 1).out.splitlines()]
    assert old - new and new - old  # noqa: PT018
    assert all(
        line in lines
        for line in (
            ["added", str(len(new - old))],
            ["removed", str(len(old - new))],
            ["quality.threshold", "0.6", "0.85"],
        )
    )
    assert wenmai("compare", workspace, 9).status == 2

    def size():
        return sum({path.stat().st_ino: path.stat().st_size for path in snapshot(workspace)}.values())

    before, records = size(), wenmai("docs", workspace, "--all").records
    assert wenmai("prune", workspace, "--keep", "1").status == 1
    assert size() == before
    out = wenmai("prune", workspace, "--keep", "1", answer="y\n").out
    assert "Release 1 stays, because of the run t5-demo" in out
    assert f"frees {(before - size()) / 1e6:.1f} MB" in out
    assert sorted(path.name for path in (workspace / "releases").iterdir()) == ["1", "3"]
    assert len(list(workspace.glob("batches/0001/release/00000-*.parquet"))) == 1
    assert wenmai("status", workspace, "--verify").status == 0
    assert wenmai("docs", workspace, "--all").records == records
    assert {line.partition(": ")[2] for line in corpus(workspace).err.splitlines()} == {"nothing to do"}


def test_batches_and_takedowns_with_nothing_in_them_pass_through_every_stage(workspace, tmp_path):
    (tmp_path / "dev.jsonl").write_text('{"text": "没有任何一篇文章包含这一句测试用的话。"}')
    assert wenmai("remove", workspace, "--url", "https://nowhere.example", "--purge", "--yes").status == 0
    corpus(workspace, write_jsonl(tmp_path / "empty.jsonl", []), "--set", f"decontaminate.tasks={tmp_path}/dev.jsonl")
    corpus(workspace, write_jsonl(tmp_path / "junk.jsonl", ["", "no Chinese"]))
    assert manifest(workspace, 4)["files"] == manifest(workspace, 1)["files"]
    assert manifest(workspace, 4)["counts"]["records"] == manifest(workspace, 1)["counts"]["records"] + 2
