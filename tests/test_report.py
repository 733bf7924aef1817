import json
import shutil
import subprocess
from collections import Counter
from html.parser import HTMLParser

import pytest

from pipeline.release import alerts, report, statistics
from pipeline.release.examples import merge
from pipeline.urls import host
from tests.command import corpus, manifest, wenmai

HOSTILE = '"><script>alert(1)</script><img src=x>{{ 7 * 7 }}'


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.text, self.unfolded, self._folds = Counter(), "", "", []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        assert all(value.startswith("#") for name, value in attributes if name in ("href", "src"))
        self._folds += ["open" not in dict(attributes)] * (tag == "details")

    def handle_endtag(self, tag):
        if tag == "details":
            self._folds.pop()

    def handle_data(self, data):
        self.text += data
        self.unfolded += data * (not any(self._folds))


@pytest.fixture(scope="module")
def examples(demo):
    return json.loads((demo / "releases/1/examples.json").read_text())


@pytest.fixture
def hostile(demo, examples, tmp_path):
    """A report with markup in every crawled field."""
    release = manifest(demo, 1)
    release["statistics"]["hosts_kept"] = {HOSTILE: 1}
    marked = {
        group: [e | dict.fromkeys(("url", "title", "text"), HOSTILE) for e in own] for group, own in examples.items()
    }
    report.write(tmp_path, release, marked)
    flips = release["fits"]["classifier"]["flips"]
    shown = sum(map(len, examples.values())) - len(examples["flipped"]) + sum("id" in flip for flip in flips)
    return tmp_path / "report.html", 1 + 3 * shown


def test_the_figures_are_those_of_the_records(demo, examples):
    records, tallies = wenmai("docs", demo, "--all").records, manifest(demo, 1)["statistics"]
    kept = [record for record in records if record["kept"]]
    assert tallies["bytes_after"]["quality"] == sum(len(record["text"].encode()) for record in kept)
    assert tallies["scripts"]["Traditional"] == sum(record["scores"]["traditional"] >= 0.1 for record in kept)
    assert tallies["scripts"]["Traditional"] >= sum("/traditional/" in record["url"] for record in kept) > 0
    assert tallies["hosts_kept"].items() <= Counter(host(record["url"]) for record in kept).items()
    assert sum(tallies["quality_passed"].values()) == len(kept)
    scored = sorted(record["scores"]["perplexity"] for record in records if "perplexity" in record["scores"])
    assert statistics.median_perplexity(tallies) == pytest.approx(scored[len(scored) // 2], rel=0.07)
    assert [e["value"] for e in examples["near quality passed"]] == sorted(r["scores"]["quality"] for r in kept)[:2]
    assert examples["clusters"][0]["value"] == max(record["scores"].get("cluster_size", 0) for record in records)


def test_every_reason_has_samples_and_sensitive_ones_start_folded(demo):
    page = Page((demo / "releases/1/report.html").read_text())
    assert all(reason in page.unfolded for reason in manifest(demo, 1)["counts"]["dropped"])
    assert "/gambling/" in page.text
    assert "/gambling/" not in page.unfolded
    assert "/news/" in page.unfolded


def test_flips_are_shown_with_their_text_which_no_model_holds(demo):
    flips = manifest(demo, 1)["fits"]["classifier"]["flips"]
    page, records = Page((demo / "releases/1/report.html").read_text()), wenmai("docs", demo, "--all").records
    texts = {record["id"]: record["text"] for record in records}
    assert {flip["change"] for flip in flips if "id" in flip} >= {"unlabelled_to_positive", "unlabelled_to_negative"}
    assert all(("id" in flip) != ("text" in flip) for flip in flips)
    assert all((flip.get("text") or texts[flip["id"]])[:50] in page.text for flip in flips)


def test_crawled_text_stays_text(hostile):
    path, fields = hostile
    page = Page(path.read_text())
    assert page.text.count(HOSTILE) == fields
    assert not page.tags.keys() & {"script", "img", "link"}


@pytest.mark.slow
def test_chromium_finds_the_charts_and_no_markup_of_the_crawl(hostile, tmp_path):
    browser = shutil.which("chromium") or pytest.skip("needs Chromium")
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = [browser, *flags, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", hostile[0].as_uri()]
    page = Page(subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout)
    assert (page.tags["svg"], page.tags["script"], page.tags["img"]) == (2, 0, 0)
    assert page.text.count(HOSTILE) == hostile[1]


def test_the_page_does_not_grow_with_the_corpus(demo, examples, tmp_path):
    release, total, shown = manifest(demo, 1), {}, {}
    for part in range(300):
        statistics.add(total, release["statistics"] | {"hosts_kept": {f"{part}-{i}.example": 1 for i in range(300)}})
        shown = merge(shown, examples)
    assert len(total["hosts_kept"]) <= 10_000
    report.write(tmp_path, release | {"statistics": statistics.finished(total)}, shown)
    assert (tmp_path / "report.html").stat().st_size < 300_000


def test_a_release_that_keeps_nothing_has_a_report_and_a_warning(workspace):
    assert "100% fewer documents than release 1" in corpus(workspace, "--set", "filter.min_characters=100000").err
    assert "100% fewer documents" in Page((workspace / "releases/2/report.html").read_text()).unfolded


@pytest.mark.parametrize(
    ("records", "duplicates", "kept", "warns"), [(1000, 0, 700, 0), (1000, 900, 70, 0), (1000, 0, 100, 1)]
)
def test_a_new_batch_is_judged_by_its_own_yield(demo, records, duplicates, kept, warns):
    old = manifest(demo, 1) | {"counts": {"records": 100_000, "kept": 70_000, "dropped": {}}}
    new = old | {"counts": {"records": 100_000 + records, "kept": 70_000 + kept, "dropped": {"duplicate": duplicates}}}
    assert len(list(alerts.sharp_changes(old, new))) == warns
