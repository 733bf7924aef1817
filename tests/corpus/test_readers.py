import bz2
import gzip
import io
import json
import random
from compression import zstd
from itertools import accumulate

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.demo.pages import page
from pipeline.demo.sample import warc_record
from pipeline.readers.charset import han_evidence
from pipeline.readers.json_files import json_rows
from pipeline.readers.record import Record
from pipeline.readers.warc import read_warc
from tests.command import wenmai

SIMPLIFIED = "朱镕基总理今天在北京会见了来访的外国客人，双方就经济合作和文化交流深入交换了意见。" * 2
TRADITIONAL = "臺北市政府今天宣布，明年起將在各區圖書館增設兒童閱覽室，並延長週末的開放時間，方便民眾借閱。" * 2


def preview(path, content):
    path.write_bytes(content)
    return wenmai("preview", path).records


@pytest.mark.parametrize("label", ["utf-8", "gb2312", "big5", "iso-8859-1", ""])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [(SIMPLIFIED, e) for e in ("utf-8", "utf-8-sig", "utf-16", "gbk")] + [(TRADITIONAL, "big5"), (TRADITIONAL, "gbk")],
)
def test_a_page_decodes_whatever_its_label_says_and_however_late_its_text(tmp_path, text, encoding, label):
    html = f'<meta charset="{label}"><script>{"var a = 1; " * 3000}</script><p>{text}</p>'
    assert preview(tmp_path / "page.html", html.encode(encoding))[0]["text"] == text


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_a_teaser_cut_in_mid_character_does_not_ruin_the_page(tmp_path, encoding):
    cut = (SIMPLIFIED * 20 + "见").encode(encoding)[:-1]
    html = b"<nav>" + cut + b"</nav>" + b"<br>" * 1000 + f"<p>{SIMPLIFIED}</p>".encode(encoding)
    assert SIMPLIFIED in preview(tmp_path / "page.html", html)[0]["text"]


@pytest.mark.parametrize("form", ["&#{:d};", "&#x{:X};"])
def test_chinese_written_as_references_is_found(tmp_path, form):
    html = "<p>" + "".join(form.format(ord(c)) for c in SIMPLIFIED) + "</p>"
    assert preview(tmp_path / "page.html", html.encode())[0]["text"] == SIMPLIFIED


@pytest.mark.parametrize(
    "raw",
    [
        b"",
        b"<p>plain &#8217; English</p>" * 50,
        "Größere Straßenbäume für München – “schön”".encode() * 20,
        "Größere Straßenbäume für München".encode("cp1252") * 20,
        "Городской совет решил отремонтировать мост".encode() * 20,
    ],
)
def test_the_byte_scan_rules_out_other_scripts(raw):
    assert han_evidence(raw) is None


def members(count=6):
    return [warc_record(f"https://example.com/{i}", page("标题", [f"{i}{SIMPLIFIED}"])) for i in range(count)]


def outcomes(archive):
    return [record.reason or record.url[-1] for record in read_warc(io.BytesIO(archive), 1 << 20)]


@pytest.mark.parametrize("damaged", [0, 2, 5])
def test_a_corrupt_record_is_counted_once_and_the_others_are_read(damaged):
    records = members()
    starts = [0, *accumulate(map(len, records))]
    expected = ["unreadable" if i == damaged else str(i) for i in range(6)]
    inside = random.Random(0).sample(range(starts[damaged] + 10, starts[damaged + 1] - 12), 40)
    for at in [starts[damaged], *inside]:
        archive = bytearray(b"".join(records))
        archive[at] ^= 0x55
        assert outcomes(bytes(archive)) == expected, at


@pytest.mark.parametrize("pack", [lambda member: member, gzip.decompress], ids=["gzip", "plain"])
@pytest.mark.parametrize("left", [30, 150, 300])
def test_a_truncated_archive_keeps_its_whole_records(pack, left):
    *whole, last = map(pack, members(3))
    assert outcomes(b"".join(whole) + last[:left]) == ["0", "1", "unreadable"]


def test_every_response_gets_a_row_and_a_reason(tmp_path):
    body, ok = page("标题", [SIMPLIFIED]), "HTTP/1.1 200 OK\r\nContent-Type: text/html"
    chunked = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
    responses = [
        (chunked, f"{ok}\r\nTransfer-Encoding: chunked", "text"),
        (gzip.compress(body), f"{ok}\r\nContent-Encoding: gzip", "text"),
        (b"\x89PNG", "HTTP/1.1 200 OK\r\nContent-Type: image/png", "not_text"),
        (body, "HTTP/1.1 404 Not Found\r\nContent-Type: text/html", "no_main_text"),
        (b"<p>Only English.</p>", ok, "not_chinese"),
        (b" " * 11 * 2**20, ok, "too_large"),
        (gzip.compress(b" " * 11 * 2**20), f"{ok}\r\nContent-Encoding: gzip", "too_large"),
        (b"<div>" * 100_000 + SIMPLIFIED.encode(), ok, "too_large"),
    ]
    records = preview(tmp_path / "a.warc.gz", b"".join(warc_record("http://a.example/", *r[:2]) for r in responses))
    assert ["text" if SIMPLIFIED in r["text"] else r["reason"] for r in records] == [r[2] for r in responses]
    assert len({record["id"] for record in records}) == len(responses)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "optional", [[], ["WARC-Identified-Content-Language: zho", "X-New: 1", "Content-Type: text/plain"]]
)
def test_wet_headers_may_be_reordered_added_or_absent(tmp_path, optional, order):
    body = SIMPLIFIED.encode()
    headers = ["WARC-Type: conversion", "warc-target-uri: <https://example.com/>", f"Content-Length: {len(body)}"]
    raw = "\r\n".join(["WARC/1.0", *(headers + optional)[::order], "", ""]).encode() + body + b"\r\n\r\n"
    assert [(r["url"], r["text"]) for r in preview(tmp_path / "a.wet", raw * 2)] == [
        ("https://example.com/", SIMPLIFIED)
    ] * 2


ROWS = [{"url": "https://example.com/1", "text": SIMPLIFIED}, {"content": TRADITIONAL, "title": "題目"}]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
CSV = f"url,title,text\nhttps://example.com/1,,{SIMPLIFIED}\n,,\n,題目,{TRADITIONAL}\n"


def as_parquet():
    sink = io.BytesIO()
    pq.write_table(pa.table({name: [row.get(name) for row in ROWS] for name in ROWS[0] | ROWS[1]}), sink)
    return sink.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("数据 [1].JSONL", JSONL.encode()),
        ("a.jsonl", JSONL.encode("utf-8-sig")),
        ("a.jsonl", JSONL.replace("\n", "\r\n\r\n").encode("utf-16")),
        ("a.jsonl", JSONL.rstrip().encode("gbk")),
        ("a.jsonl", "\n".join(map(json.dumps, ROWS)).encode()),
        ("a.jsonl.gz", gzip.compress(JSONL.encode())),
        ("a.jsonl.zst", zstd.compress(JSONL.encode())),
        ("a.parquet", as_parquet()),
        ("a.json", JSONL.encode()),
        ("a.json", json.dumps(ROWS).encode()),
        ("a.json", ("[\n" + JSONL.strip().replace("\n", ",\n") + "\n]").encode("utf-8-sig")),
        ("a.json.gz", gzip.compress(json.dumps({"RECORDS": ROWS}, indent=4, ensure_ascii=False).encode("gbk"))),
        ("wiki_07", JSONL.encode()),
        ("a.csv", CSV.encode("utf-8-sig")),
        ("a.csv", ("导出的数据\n\n" + CSV.replace(",", ";")).replace("\n", "\r\n").encode("gbk")),
        ("a.TSV", CSV.replace(",", "\t").replace("text", " Text ").encode("utf-16")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_table_gives_the_same_records_however_it_was_saved(tmp_path, name, content):
    clean = preview(tmp_path / "clean.jsonl", JSONL.encode())
    assert [(r["url"], r["title"], r["text"]) for r in clean] == [
        ("https://example.com/1", "", SIMPLIFIED),
        (None, "題目", TRADITIONAL),
    ]
    assert preview(tmp_path / name, content) == clean


def test_bad_lines_are_counted_and_reported(tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_bytes(b'{"text": "cut\n[1]\n{"text": 5}\n{"text": "\xff\xfa"}\n{"text": "\\ud800"}\n' + JSONL.encode())
    result = wenmai("preview", path)
    assert [record["text"] or record["reason"] for record in result.records] == [
        *["unreadable"] * 5,
        SIMPLIFIED,
        TRADITIONAL,
    ]
    assert "a.jsonl: skipped 5 unreadable records" in result.err


def test_a_truncated_gzip_table_keeps_its_whole_lines(tmp_path, articles):
    packed = gzip.compress("".join(json.dumps({"text": text}) + "\n" for text in articles[:40]).encode())
    *whole, last = preview(tmp_path / "a.jsonl.gz", packed[:-100])
    assert [record["text"] for record in whole] == articles[:39]
    assert last["reason"] == "unreadable"


def test_a_folder_names_what_it_cannot_read(tmp_path):
    (tmp_path / "site").mkdir()
    for name in ("site/a.html", "b.HTM", "photo.jpg", ".hidden.html"):
        (tmp_path / name).write_bytes(page("标题", [SIMPLIFIED]))
    result = wenmai("preview", tmp_path)
    assert [record["url"] for record in result.records] == [f"{tmp_path}/b.HTM", f"{tmp_path}/site/a.html"]
    assert "photo.jpg" in result.err


def test_common_crawl_files_give_their_one_page(shared):
    (from_warc,), (from_wet,) = (
        wenmai("preview", shared / "samples/commoncrawl" / name).records
        for name in ("whirlwind.warc.gz", "whirlwind.warc.wet.gz")
    )
    assert from_warc["url"] == from_wet["url"] == "https://an.wikipedia.org/wiki/Escopete"
    assert from_warc["reason"] == from_wet["reason"] == "not_chinese"


@pytest.mark.parametrize("name", ["wiki_00", "wiki_00.bz2", "dump.txt"])
def test_wikiextractor_documents(tmp_path, name):
    opening = '<doc id="1" url="https://zh.wikipedia.org/wiki?curid=1" title="甲 &amp; 乙">\n'
    raw = (f"{opening}甲 &amp; 乙\n\n{SIMPLIFIED}\n\n</doc>\n" * 2 + opening).encode()
    *whole, cut = preview(tmp_path / name, bz2.compress(raw) if name.endswith("bz2") else raw)
    assert [(r["url"], r["title"], r["text"]) for r in whole] == [
        ("https://zh.wikipedia.org/wiki?curid=1", "甲 & 乙", SIMPLIFIED)
    ] * 2
    assert cut["reason"] == "unreadable"


def test_a_text_file_is_one_document_unless_it_is_huge(tmp_path, articles):
    text = "\n".join(articles[1:4])
    assert [r["text"] for r in preview(tmp_path / "a.txt", text.replace("\n", "\r\n\r\n").encode("gbk"))] == [text]
    pieces = wenmai("preview", tmp_path / "a.txt", "--set", "extract.max_mb=0.005").records
    assert len(pieces) > 1
    assert "\n".join(record["text"] for record in pieces) == text


def test_a_json_array_is_streamed_and_keeps_its_rows_up_to_a_cut():
    class Endless:
        opening = '{"RECORDS": ['

        def read(self, size):
            text, self.opening = self.opening + '{"content": "正文"},', ""
            return text

    assert next(json_rows(Endless(), Endless().read(0), 1000)) == {"content": "正文"}
    cut = json.dumps(ROWS * 2)[:-30]
    assert list(json_rows(io.StringIO(cut), cut, 1000)) == [*ROWS, ROWS[0], Record(reason="unreadable")]


def test_a_csv_row_that_may_be_cut_is_not_taken(tmp_path):
    rows = f'url,text\na,"{SIMPLIFIED}\n他说：""好"""\nb,前半,后半\nc,{TRADITIONAL}\nd,"没有结尾'
    found = [record["text"] or record["reason"] for record in preview(tmp_path / "a.csv", rows.encode())]
    assert found == [f'{SIMPLIFIED}\n他说："好"', "unreadable", TRADITIONAL, "unreadable"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"body": "正文", "link": {"text": "a"}}\n' * 2),
        ("a.json", '[{"body": "正文", "link": "a"}]'),
        ("a.json", '{\n"RECORDS": [{"body": "正文", "link": "a"}]}'),
        ("a.csv", "body;link\n正文;a\n"),
    ],
)
def test_a_file_with_no_text_field_is_refused_with_the_fields_that_it_has(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    result = wenmai("preview", tmp_path / name)
    assert (result.status, result.out) == (2, "")
    assert "It has: body, link." in result.err


def test_wudao_files_give_every_row(shared):
    rows = json.loads((shared / "samples/wudao/jinrong_data.json").read_text())["RECORDS"]
    records = wenmai("preview", shared / "samples/wudao/jinrong_data.json").records
    assert [record["text"][:20] for record in records] == [row["content"].strip()[:20] for row in rows]
