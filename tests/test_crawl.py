"""Common Crawl, as a local server plays it."""

import gzip
import json
import os
from email.utils import formatdate
from time import time

import numpy as np
import pytest

from pipeline.crawl import catalogue, index
from pipeline.crawl.client import Client, Unavailable
from pipeline.crawl.remote import Stream
from pipeline.settings.sections import Crawl
from tests.command import corpus, deduplicated, manifest, wenmai
from tests.common_crawl import Server, capture, member, pages_of

OLD, NEW = "CC-MAIN-2026-47", "CC-MAIN-2026-51"
QUICK = {"pause": 0.01, "requests_per_second": 1000, "tries": 12}


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def files(server, articles):
    return server.publish(NEW, pages_of("new", articles[-16:]))


def flags(server, **settings):
    named = {"base_url": server.url, **QUICK, **settings}
    return [word for key, value in named.items() for word in ("--set", f"crawl.{key}={value}")]


def kept(records):
    return sorted((record["url"], record["text"]) for record in records if record["kept"])


@pytest.fixture
def client(server):
    server.files["a"] = os.urandom(6 << 20)
    return Client(Crawl(base_url=server.url, **QUICK, contact="ops@example.com"))


def test_ten_refusals_are_waited_out_with_growing_pauses(server, client):
    server.faults["a"] += [503] * 9 + [429]
    assert client.get("a") == server.files["a"]
    pauses = np.diff([entry["time"] for entry in server.log])
    assert (pauses >= 0.01 * 1.3 ** np.arange(10)).all()
    assert {entry["agent"] for entry in server.log} == {"wenmai/0.1.0 (corpus builder; ops@example.com)"}


@pytest.mark.parametrize("after", [lambda: "1", lambda: formatdate(time() + 2, usegmt=True)])
def test_retry_after_is_honoured(server, client, after):
    server.faults["a"] += [(503, after()), (429, "soon")]
    assert client.get("a", 5, 9) == server.files["a"][5:9]
    assert server.log[1]["time"] - server.log[0]["time"] >= 0.95


def test_a_cut_download_resumes_at_its_offset_and_takes_no_wrong_bytes(server, client):
    server.faults["a"] += ["no length", "cut", "no range", "short", 503, "cut"]
    assert client.get("a") == server.files["a"]
    starts = [0, 0, 3, 3, 4.5, 4.5, 5.25]
    assert [entry["range"] for entry in server.log] == [f"bytes={int(at * 2**20)}-" if at else None for at in starts]


@pytest.mark.parametrize("fault", ["no range", 500])
def test_a_file_that_keeps_failing_is_given_up(server, client, fault):
    server.faults["a"] += [fault] * 99
    with pytest.raises(Unavailable, match="12 times in a row"):
        client.get("a", 10, 20)


def test_a_file_that_changes_midway_is_not_spliced(server, client):
    server.faults["a"] += ["cut"]
    blocks = client.blocks("a")
    next(blocks)
    server.files["a"] = os.urandom(6 << 20)
    with pytest.raises(Unavailable, match="changed while it was read"):
        list(blocks)


def test_a_stream_seeks_like_a_file_and_asks_again_only_to_go_far_back(server, client):
    stream, data = Stream(client, "a"), server.files["a"]
    for start, size, requests in [(0, 4, 1), (0, 999, 1), (5 << 20, 9, 1), (4 << 20, 3 << 20, 1), (7, 5, 2)]:
        stream.seek(start)
        assert (stream.read(size), len(server.log)) == (data[start : start + size], requests)


def test_any_sample_is_spread_over_the_segments_and_lies_in_a_wider_one():
    warc = [f"crawl-data/c/segments/{number // 20}/warc/{number}.warc.gz" for number in range(200)]
    order = catalogue.across_segments(warc)
    assert sorted(order) == sorted(warc) != order
    assert len({path.split("/")[3] for path in order[:10]}) == 10
    wet = [path.replace("/warc/", "/wet/").replace(".gz", ".wet.gz") for path in reversed(warc)]
    assert list(map(catalogue.stem, catalogue.across_segments(wet))) == list(map(catalogue.stem, order))


def test_near_records_share_a_request():
    records = np.array([[0, 10], [10, 20], [1000, 1010], [2 << 20, 3 << 20], [3 << 20, 30 << 20]])
    assert [len(run) for run in index.merged(records)] == [3, 1, 1]


def test_a_whole_crawl_needs_all_and_a_dry_run_writes_nothing(server, files, tmp_path):
    call = ["corpus", "latest", "--out", tmp_path / "w", "--until", "dedup", *flags(server)]
    refused, planned = wenmai(*call), wenmai(*call, "--dry-run", "--set", "crawl.files=3")
    assert (refused.status, f"{NEW}: 4 of its 4 WARC files, about 0.1 MB. Give --all" in refused.err) == (2, True)
    assert (planned.status, planned.out) == (0, f"{NEW}: 3 of its 4 WARC files, about 0.0 MB\n")
    assert {entry["range"] for entry in server.asked(".warc.gz")} == {"bytes=0-0"}
    missing = wenmai(*call[:1], OLD, *call[2:], "--all")
    assert (missing.status, f"Cannot list the files of {OLD}" in missing.err) == (2, True)
    assert not (tmp_path / "w").exists()


@pytest.mark.parametrize(
    "path", ["../../x.warc.gz", "/etc/x.warc.gz", "http://127.0.0.1:1/x.warc.gz", "other/x.warc.gz"]
)
def test_a_listed_path_cannot_lead_out_of_the_crawl(server, path):
    server.files[f"crawl-data/{NEW}/warc.paths.gz"] = gzip.compress(path.encode())
    result = wenmai("preview", NEW, *flags(server, files=1))
    assert (result.status, "is no list of paths" in result.err) == (1, True)


def test_a_login_in_the_address_is_refused_and_not_repeated(tmp_path):
    result = wenmai("corpus", "latest", "--out", tmp_path, "--set", "crawl.base_url=http://me:hunter2@127.0.0.1:1")
    assert (result.status, "no login" in result.err, "hunter2" in result.err) == (2, True, False)


def test_the_three_ways_keep_the_same_pages(server, files, articles, tmp_path):
    found = {
        way: deduplicated(tmp_path / way, NEW, "--all", *flags(server, source=way)) for way in ("warc", "wet", "index")
    }
    assert kept(found["warc"]) == kept(found["index"])
    assert [url for url, _ in kept(found["wet"])] == [url for url, _ in kept(found["warc"])]
    assert len(kept(found["warc"])) >= 14
    assert [len(records) for records in found.values()] == [48, 48, 16]
    assert not server.asked("subset=robotstxt")
    assert wenmai("preview", NEW, *flags(server, files=4)).records[0]["id"] == found["warc"][0]["id"]


def test_the_index_is_read_only_where_it_may_have_chinese(server, articles, tmp_path):
    server.publish(NEW, ((url + "?" + os.urandom(3000).hex(), *rest) for url, *rest in pages_of("a", articles[:96])))
    corpus(tmp_path / "w", NEW, "--until", "extract", *flags(server, source="index", files=1))
    assert len(wenmai("docs", tmp_path / "w").records) == 24
    ranges = [map(int, entry["range"][6:].split("-")) for entry in server.asked("subset=warc/part-1")]
    assert sum(stop - start for start, stop in ranges) < len(server.files[server.asked("part-1")[0]["path"][1:]]) / 4
    # The size, the footer, and four columns of the third of the row groups that are not all English.
    assert len(ranges) <= 2 + 4 * 2
    assert [entry["range"] != "bytes=0-0" for entry in server.asked(".warc.gz")].count(True) == 1


def test_a_crawl_without_labels_is_read_by_its_bytes(server, articles, tmp_path):
    server.publish(OLD, pages_of("old", articles[:8]), labelled=False)
    for way in ("warc", "wet"):
        reasons = [record["reason"] for record in wenmai("preview", OLD, *flags(server, files=4, source=way)).records]
        assert (reasons.count(None), reasons.count("not_chinese")) == (8, 16)
    result = wenmai("corpus", OLD, "--all", "--out", tmp_path / "w", "--until", "dedup", *flags(server, source="index"))
    assert (result.status, "Use crawl.source=warc" in result.err) == (2, True)


def test_a_label_spares_a_page_from_being_parsed_and_headers_come_in_any_order(tmp_path, articles):
    _, body, text, _ = next(pages_of("a", articles))
    labels = ["zho", "jpn", "eng,zho", ""]
    captures = [capture(f"https://a.example/{label}", body, label) for label in labels]
    stray = captures[0][1] + captures[1][2]  # the label of another page
    (tmp_path / "a.warc.gz").write_bytes(b"".join(map(b"".join, captures)) + stray)
    headers = [{"Identified_Content_Language": "zho", "Target_URI": "u", "New": "x"}, {"Target_URI": "u"}]
    headers.append({"Target_URI": "u", "Identified_Content_Language": "eng"})
    (tmp_path / "b.warc.wet.gz").write_bytes(b"".join(member("conversion", text.encode(), **one) for one in headers))
    reasons = [record["reason"] for record in wenmai("preview", tmp_path).records]
    assert reasons == [None, "not_chinese", None, None, None, None, None, "not_chinese"]


def test_a_sample_is_widened_without_reading_a_file_twice(server, files, tmp_path):
    assert len(deduplicated(tmp_path / "w", NEW, *flags(server, files=2))) == 24
    assert "fetch: nothing to do" in corpus(tmp_path / "w", "latest", "--until", "dedup").err
    with Server() as mirror:
        mirror.files = server.files
        records = deduplicated(tmp_path / "w", NEW, "--all", *flags(mirror, source="wet"))
        assert len([entry for entry in mirror.asked("wet.gz") if not entry["range"]]) == 2
    assert len({record["url"] for record in records}) == len(records) == 48


def test_the_caps_hold_over_all_tasks(server, articles, tmp_path):
    server.publish(NEW, pages_of("a", articles[:24]), files=24)
    corpus(tmp_path / "w", NEW, "--all", "--until", "fetch", *flags(server))
    server.log.clear()
    corpus(
        tmp_path / "w", "--until", "extract", "--set", "crawl.connections=2", "--set", "crawl.requests_per_second=10"
    )
    times = [entry["time"] for entry in server.log]
    assert len(times) == 24
    assert min(later - first for first, later in zip(times, times[4:], strict=False)) > 0.25
    server.faults[".warc.gz"] += ["slow"] * 4
    server.most_open = 0
    corpus(tmp_path / "v", NEW, "--until", "extract", *flags(server, files=4, connections=1))
    assert server.most_open == 1


def test_a_block_stops_the_run_and_the_rerun_asks_only_for_the_rest(server, files, tmp_path):
    server.faults[".warc.gz"] += [None, 403, 403]
    stopped = wenmai("corpus", NEW, "--all", "--out", tmp_path / "w", "--until", "dedup", *flags(server, connections=1))
    assert (stopped.status, "HTTP 403" in stopped.err, "Traceback" in stopped.err) == (1, True, False)
    assert server.faults[".warc.gz"].pop() == 403
    server.log.clear()
    assert len(deduplicated(tmp_path / "w")) == 48
    assert len(server.log) == 3


def test_a_release_never_passes_for_complete_without_a_file(server, files, workspace):
    name = files[1].rpartition("/")[2]
    server.faults[name] += ["cut"] + [503] * 99
    failed = wenmai("corpus", NEW, "--all", "--out", workspace, *flags(server, tries=3))
    assert (failed.status, f"{files[1]}: HTTP 503, 3 times" in failed.err, "1 of 4 files" in failed.err) == (
        1,
        True,
        True,
    )
    assert not (workspace / "releases/2").exists()

    assert name in corpus(workspace, "--set", f"crawl.skip={name}").err
    assert manifest(workspace, 2)["crawls"] == {NEW: {"files": 3, "of": 4, "complete": False}}
    assert "skipped are missing: 1" in (workspace / "releases/2/report.html").read_text()
    server.faults.clear()
    server.log.clear()
    corpus(workspace, NEW, "--all", "--set", "crawl.skip=")
    assert {entry["path"][1:] for entry in server.asked(".warc.gz")} == {files[1]}
    assert (manifest(workspace, 3)["crawls"][NEW]["complete"], manifest(workspace, 3)["warnings"]) == (True, [])
    assert manifest(workspace, 3)["counts"]["records"] == manifest(workspace, 1)["counts"]["records"] + 48


def test_a_refresh_takes_the_new_crawls_with_the_stored_scope(server, articles, workspace):
    assert "holds no crawl" in wenmai("refresh", workspace).err
    server.publish("CC-MAIN-2024-10", pages_of("0", articles[-4:]))
    corpus(workspace, "latest", *flags(server, files=2, catch_up=1))
    assert wenmai("refresh", workspace).out == "There is no new crawl.\n"
    for crawl in (OLD, NEW):
        server.publish(crawl, pages_of(crawl, articles[-12:-4]))
    server.faults[".warc.gz"] += [403]
    broken = wenmai("refresh", workspace)
    assert (broken.status, f"Passing over 1 older crawls, {OLD}" in broken.err) == (1, True)
    server.faults[".warc.gz"] += [503, "cut", 503]
    assert wenmai("refresh", workspace).status == 0
    assert {name: held["files"] for name, held in manifest(workspace, 3)["crawls"].items()} == {
        "CC-MAIN-2024-10": 2,
        NEW: 2,
    }
    assert wenmai("refresh", workspace).out == "There is no new crawl.\n"


def test_a_proxy_is_used_by_the_executors_too(server, files, tmp_path, monkeypatch):
    with Server() as proxy:
        proxy.files = server.files
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.setenv(name, "nothing.invalid")
        monkeypatch.setenv("http_proxy", proxy.url)
        assert len(deduplicated(tmp_path / "w", "latest", *flags(server, files=1))) == 12
        assert all(entry["path"].startswith(server.url) for entry in proxy.log)
    assert not server.log
    monkeypatch.setenv("http_proxy", "")  # the workers of the shared Spark keep their variables
    assert len(deduplicated(tmp_path / "w", "latest", *flags(server, files=2))) == 24


@pytest.mark.parametrize("way", ["warc", "index"])
def test_a_crawl_in_s3_is_read_with_the_users_credentials(server, files, s3, tmp_path, way):
    s3.pipe({f"bucket/mirror/{path}": data for path, data in server.files.items()})
    records = deduplicated(tmp_path / "w", "latest", "--all", *flags(server, base_url="s3://bucket/mirror", source=way))
    assert kept(records) == kept(wenmai("preview", NEW, *flags(server, files=4)).records)
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in json.dumps([p.read_text() for p in tmp_path.glob("w/**/*.json")])
