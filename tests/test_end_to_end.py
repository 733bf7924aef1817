"""What the whole graph leaves behind, read as its users read it."""

import hashlib
import json
from collections import Counter, defaultdict

import datasets
import pyarrow.parquet as pq
import pytest
import transformers
from megatron.core.datasets.indexed_dataset import IndexedDataset
from sklearn.metrics import roc_auc_score

from tests.command import corpus, manifest, wenmai


@pytest.fixture(scope="module")
def records(demo):
    return wenmai("docs", demo, "--all").records


def test_every_record_is_accounted_for(demo, sample, records):
    counts = manifest(demo, 1)["counts"]
    assert [r["id"] for r in records] == [r["id"] for r in wenmai("preview", sample / "crawl").records]
    assert counts["kept"] + sum(counts["dropped"].values()) == counts["records"] == len({r["id"] for r in records})
    assert Counter(record["reason"] for record in records) == {None: counts["kept"], **counts["dropped"]}
    for record in records:
        assert list(record) == ["id", "url", "title", "text", "kept", "reason", "duplicate_of", "scores"]
        assert record["kept"] == (record["reason"] is None)
        assert bool(record["duplicate_of"]) == (record["reason"] == "duplicate")
    assert wenmai("docs", demo).records == [record for record in records if record["kept"]]


@pytest.mark.parametrize(
    ("kind", "reasons"),
    [
        ("news", {None, "duplicate"}),
        ("traditional", {None}),
        ("reviews", {None}),
        ("gambling", {"sensitive"}),
        ("planted", {"sensitive"}),
        ("teasers", {"no_main_text", "low_quality"}),
        ("repeated", {"repetitive"}),
        ("short", {"too_short"}),
        ("foreign", {"not_chinese"}),
        ("headlines", {"no_main_text"}),
        ("mojibake", {"garbled"}),
    ],
)
def test_each_kind_of_page_meets_its_stage(records, kind, reasons):
    found = defaultdict(list)
    for record in records:
        found[record["url"].split("/")[3]].append(record["reason"] in reasons)
    assert sum(found[kind]) >= 0.8 * len(found[kind]) > 0


@pytest.mark.parametrize(("kind", "score"), [("advertising", "quality"), ("shuffled", "keep_chance")])
def test_the_fitted_models_rank_fluent_looking_junk_below_news(records, kind, score):
    junk, news = (
        [r["scores"][score] for r in records if f"/{k}/" in r["url"] and score in r["scores"]] for k in (kind, "news")
    )
    assert len(junk) >= 8
    assert roc_auc_score([0] * len(junk) + [1] * len(news), junk + news) > 0.95


def test_the_release_opens_in_pyarrow_and_datasets(demo, records, tmp_path):
    release = demo / "releases/1"
    kept = [(record["id"], record["text"]) for record in records if record["kept"]]
    table = pq.read_table(release / "corpus")
    loaded = datasets.load_dataset("parquet", data_dir=str(release / "corpus"), cache_dir=str(tmp_path))["train"]
    assert list(zip(table["id"].to_pylist(), table["text"].to_pylist(), strict=True)) == kept
    assert list(zip(loaded["id"], loaded["text"], strict=True)) == kept
    checksums = {f"corpus/{p.name}": hashlib.sha256(p.read_bytes()).hexdigest() for p in release.glob("corpus/*")}
    assert checksums == {name: file["sha256"] for name, file in manifest(demo, 1)["files"].items()}


def test_megatron_reads_back_the_corpus_from_the_shards(demo, records):
    shards = demo / "releases/1/shards"
    tokenizer = transformers.AutoTokenizer.from_pretrained(shards)
    texts = defaultdict(list)
    for path in shards.glob("*.idx"):
        dataset = IndexedDataset(str(path.with_suffix("")))
        texts[path.name.split("-")[0]] += [tokenizer.decode(dataset[i][:-1]) for i in range(len(dataset))]
    assert 0 < len(texts["validation"]) < len(texts["train"])
    assert sorted(texts["train"] + texts["validation"]) == sorted(r["text"] for r in records if r["kept"])


def test_the_model_learns_in_three_stages_and_generates(demo):
    lines = [json.loads(line) for line in (demo / "runs/t5-demo/metrics.jsonl").read_text().splitlines()]
    assert all({"step", "stage", "tokens", "loss"} <= set(line) for line in lines)
    assert {line["stage"] for line in lines} == {1, 2, 3}
    assert lines[-1]["step"] == 30
    assert lines[-1]["eval_loss"] < lines[0]["eval_loss"] - 1

    tokenizer = transformers.AutoTokenizer.from_pretrained(demo / "runs/t5-demo/hf")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(demo / "runs/t5-demo/hf")
    assert (model.config.num_layers, model.config.num_decoder_layers) == (2, 2)
    generated = model.generate(**tokenizer("今天<extra_id_0>很好", return_tensors="pt"), max_new_tokens=3)
    assert generated.max() < len(tokenizer) == model.config.vocab_size


def test_explain_gives_scores_thresholds_and_the_survivor(demo, records):
    copy = next(record for record in records if record["reason"] == "duplicate")
    survivor = next(record for record in records if record["id"] == copy["duplicate_of"])
    by_url = wenmai("explain", demo, copy["url"]).out
    assert by_url == wenmai("explain", demo, copy["id"]).out
    assert all(words in by_url for words in ("dropped as duplicate", survivor["url"], "filter.min_characters"))
    kept = next(record for record in records if record["kept"])
    assert "dropped as low_quality" in wenmai("explain", demo, kept["id"], "--set", "quality.threshold=1").out


@pytest.mark.parametrize("reason", ["too_short", "repetitive", "sensitive", "perplexity", "low_quality"])
def test_the_setting_that_explain_names_changes_the_verdict(workspace, records, reason):
    record = next(record for record in records if record["reason"] == reason and "characters" in record["scores"])
    flags = wenmai("explain", workspace, record["id"]).out.partition("pass this stage with")[2].split()
    stage = {"perplexity": "perplexity", "low_quality": "quality"}.get(reason, "filter")
    if stage == "perplexity":  # its thresholds say what the GPT has to score
        corpus(workspace, "--until", stage, *flags)
    assert f"kept through {stage}" in wenmai("explain", workspace, record["id"], *flags).out.replace("trim", "filter")


def test_status_shows_batches_stages_releases_and_runs(demo):
    out = wenmai("status", demo).out
    assert all(words in out for words in ("crawl", "7 of 7 parts done", "t5-demo", "30 of 30", "gpt.tokens"))
