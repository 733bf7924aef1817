import json
import random
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from opencc import OpenCC

from benchmarks.made_up_text import edited
from pipeline.takedown import purging
from pipeline.takedown.targets import naming, takedowns_of
from pipeline.text import views
from pipeline.text.chars import Chars
from pipeline.tokens.encoding import Encoder
from tests.command import corpus, deduplicated, manifest, snapshot, wenmai, write_jsonl


def remove(workspace, *flags, answer=""):
    result = wenmai("remove", workspace, *flags, answer=answer)
    assert result.status == 0, result.err
    return result


def files_with(folder, text, shards):
    """Where a stretch of the text is, as UTF-8, inside Parquet, or as the tokens of these shards."""
    words = max(text[100:280].split(), key=len)[-30:]  # other pages of the sample quote the starts of articles
    tokens = Encoder(shards).encode(Chars.of([words], views.verbatim()))[0][:-1].astype(np.uint16).tobytes()

    def has_it(path):
        content = str(pq.read_table(path).to_pydict()).encode() if path.suffix == ".parquet" else path.read_bytes()
        return words.encode() in content or tokens in content

    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file() and has_it(path)}


@pytest.fixture
def shown(workspace):
    """A kept record that the first report shows."""
    example = json.loads((workspace / "releases/1/examples.json").read_text())["verdict kept"][0]
    return next(record for record in wenmai("docs", workspace).records if record["id"] == example["id"])


def test_which_urls_a_takedown_names():
    takedowns = takedowns_of(["https://Example.com/文章/?id=1#top", "/data/a.html"], ["*.spam.example"], False)
    urls = {
        "http://www.example.com/%E6%96%87%E7%AB%A0?id=1": 0,
        "/data/a.html": 1,
        "https://a.b.SPAM.example:8080/x": 2,
        "https://example.com/文章?id=10": 3,
        "https://notspam.example/": 3,
        "https://spam.example.org/": 3,
        "http://[broken": 3,
        None: 3,
    }
    assert naming(takedowns, list(urls)).tolist() == list(urls.values())


def test_a_removed_page_leaves_the_release_and_its_copies_stay_out(workspace, shown, tmp_path):
    before, shards = snapshot(workspace / "releases/1"), workspace / "releases/1/shards"
    assert "perplexity: scored 0" in remove(workspace, "--url", shown["url"]).err
    assert snapshot(workspace / "releases/1") == before
    assert {name.split("/")[0] for name in files_with(workspace / "releases/1", shown["text"], shards)} >= {
        "corpus",
        "shards",
        "report.html",
    }
    assert not files_with(workspace / "releases/2", shown["text"], shards)
    assert manifest(workspace, 2)["counts"]["kept"] == manifest(workspace, 1)["counts"]["kept"] - 1
    assert "dropped as removed" in wenmai("explain", workspace, shown["url"]).out

    unfinished = wenmai("docs", workspace, "--set", "filter.min_characters=5").records
    assert shown["id"] not in {record["id"] for record in unfinished}

    copies = [shown["text"], edited(shown["text"], 1, random.Random(0)), OpenCC("s2t").convert(shown["text"])]
    corpus(workspace, write_jsonl(tmp_path / "copies.jsonl", copies))
    assert manifest(workspace, 3)["files"] == manifest(workspace, 2)["files"]
    assert not files_with(workspace / "releases/3", shown["text"], shards)

    remove(workspace, "--url", shown["url"], "--undo")
    assert manifest(workspace, 4)["files"] == manifest(workspace, 1)["files"]


def test_copies_go_whichever_dedup_preferred_and_whatever_the_filter_thought(articles, tmp_path):
    write_jsonl(tmp_path / "in/site.jsonl", [articles[1] + "\ufffd", articles[2]], "news.publisher.example")
    write_jsonl(tmp_path / "in/others.jsonl", articles[1:4])
    workspace = tmp_path / "w"
    assert deduplicated(workspace, tmp_path / "in")[0]["kept"]
    remove(workspace, "--domain", "publisher.example")
    assert [record["text"] for record in wenmai("docs", workspace).records] == [articles[3]]

    # The site's next page comes after a copy of it, and while the filter drops it.
    later = write_jsonl(tmp_path / "later.jsonl", [articles[3]], "publisher.example")
    records = deduplicated(workspace, later, "--set", "filter.blocked_domains=publisher.example")
    assert {record["reason"] for record in records} == {"removed"}
    assert "No document has the domain typo.example" in remove(workspace, "--domain", "typo.example").err


def test_a_purge_shows_what_it_would_erase_and_waits_for_a_yes(workspace, shown):
    before = snapshot(workspace)
    for answer in ("", "n\n"):
        result = wenmai("remove", workspace, "--url", shown["url"], "--purge", answer=answer)
        assert result.status == 1
        assert all(words in result.out for words in (shown["url"], shown["id"], "not changed: t5-demo"))
    assert snapshot(workspace) == before


def test_a_purge_leaves_the_text_nowhere_even_if_it_is_cut_short(workspace, shown, tmp_path, monkeypatch):
    shards = shutil.copytree(workspace / "releases/1/shards", tmp_path / "shards")
    spam = write_jsonl(tmp_path / "spam.jsonl", [shown["text"]], "spam.example")
    corpus(workspace, spam, "--set", "filter.blocked_domains=spam.example", "--set", "quality.threshold=0.4")
    assert {name.split("/")[0] for name in files_with(workspace, shown["text"], shards)} == {"batches", "releases"}
    old = pq.read_table(workspace / "releases/1/corpus").to_pylist()

    with monkeypatch.context() as patch:
        patch.setattr(purging.manifest, "seal", lambda *_: (_ for _ in ()).throw(OSError("cut short")))
        assert "cut short" in wenmai("remove", workspace, "--url", shown["url"], "--purge", answer="y\n").err
    assert "purged releases 1, 2" in corpus(workspace).err
    assert not files_with(workspace, shown["text"], shards)
    assert pq.read_table(workspace / "releases/1/corpus").to_pylist() == [
        row for row in old if row["id"] != shown["id"]
    ]
    counts, tokenized = (
        manifest(workspace, 1)["counts"],
        json.loads((workspace / "releases/1/shards/manifest.json").read_text()),
    )
    assert counts["kept"] == len(old) - 1 == tokenized["train"]["documents"] + tokenized["validation"]["documents"]
    assert counts["kept"] + sum(counts["dropped"].values()) == counts["records"]
    assert [purge["documents"] for purge in manifest(workspace, 1)["purges"]] == [1]
    assert wenmai("status", workspace, "--verify").status == 0

    # Neither reading the input again nor a new copy brings it back.
    for path in workspace.glob("batches/*/extract/*.parquet"):
        path.unlink()
    corpus(workspace, write_jsonl(tmp_path / "again.jsonl", [edited(shown["text"], 0, random.Random(0)) + "。"]))
    assert not files_with(workspace, shown["text"], shards)
    assert wenmai("docs", workspace, "--all").records[-1]["reason"] == "removed"
