"""Work is never lost or repeated."""

import gzip
import subprocess

import pyarrow.parquet as pq

from pipeline.workspace.storage import read_json_lines
from tests.command import EXECUTABLE, SMALL, corpus, manifest, snapshot, wenmai, write_jsonl


def measurements(workspace):
    steps = ("extract", "filter", "trim", "signatures", "dedup", "perplexity", "quality")
    files = {path: time for step in steps for path, time in snapshot(workspace, f"batches/*/{step}/*.parquet").items()}
    return files | snapshot(workspace / "models")


def test_the_same_command_again_writes_nothing_and_starts_no_spark(demo, sample):
    before = snapshot(demo)
    command = [EXECUTABLE, "run", "../reference/../crawl/", "--reference", ".", "--out", demo, *SMALL]
    result = subprocess.run(command, cwd=sample / "reference", capture_output=True, text=True, check=True)
    assert {line.partition(": ")[2] for line in result.stderr.splitlines()} == {"nothing to do"}
    assert snapshot(demo) == before


def test_a_new_quality_threshold_scores_nothing_and_is_remembered(workspace):
    before, first = measurements(workspace), snapshot(workspace / "releases/1") | snapshot(workspace / "runs")
    result = wenmai("run", "--out", workspace, "--set", "quality.threshold=0.9")
    assert result.status == 0, result.err
    assert "quality.threshold: 0.6 -> 0.9" in result.err
    assert "stays on release 1" in result.err
    assert measurements(workspace) == before
    assert snapshot(workspace / "releases/1") | snapshot(workspace / "runs") == first
    assert 0 < manifest(workspace, 2)["counts"]["kept"] < manifest(workspace, 1)["counts"]["kept"]
    assert min(pq.read_table(workspace / "releases/2/corpus")["quality"].to_pylist()) >= 0.9
    corpus(workspace)
    assert not (workspace / "releases/3").exists()


def test_a_looser_threshold_scores_only_what_it_admits_and_leaves_no_trace(workspace):
    original = wenmai("docs", workspace, "--all").records
    thinned = manifest(workspace, 1)["counts"]["dropped"]["perplexity"]
    log = corpus(workspace, "--set", "perplexity.halving=1e100").err
    assert "perplexity: scored 0 documents" in log
    assert f"quality: scored {thinned} documents" in log
    assert "quality: scored 0 documents" in corpus(workspace, "--set", "perplexity.halving=1.2").err
    assert wenmai("docs", workspace, "--all").records == original
    assert manifest(workspace, 3)["files"] == manifest(workspace, 1)["files"]


def test_a_new_batch_keeps_the_models_and_shares_the_old_files(workspace, tmp_path):
    before = measurements(workspace)
    hostile = "<script>alert(1)</script>请拨打13800138000联系。"
    old = wenmai("docs", workspace).records[0]
    more = write_jsonl(tmp_path / "more.jsonl", [old["text"], hostile * 10])
    corpus(workspace, more, "--set", "classifier.rounds=5")  # naming a default asks for nothing new
    assert before.items() <= measurements(workspace).items()
    assert manifest(workspace, 2)["models"] == manifest(workspace, 1)["models"]
    assert manifest(workspace, 2)["counts"]["records"] == manifest(workspace, 1)["counts"]["records"] + 2
    copy, masked = wenmai("docs", workspace, "--all").records[-2:]
    assert copy["duplicate_of"] == old["id"]
    assert "[手机号]" in masked["text"]
    for name in ("corpus/part-0001-00000.parquet", "shards/train-0001-00000.bin"):
        assert (workspace / "releases/2" / name).stat().st_nlink > 1


def test_a_models_own_setting_refits_it_alone(workspace, demo, tmp_path):
    fitted = demo / "models" / manifest(demo, 1)["models"]["kenlm"] / "model.kenlm"
    (own := tmp_path / "own.arpa.gz").write_bytes(gzip.compress(fitted.read_bytes(), 1))
    corpus(workspace, "--set", f"kenlm.model={own}")
    first, second = manifest(workspace, 1), manifest(workspace, 2)
    assert {name for name in first["models"] if first["models"][name] != second["models"][name]} == {
        "kenlm",
        "calibration",
    }
    assert second["counts"] == first["counts"]


def test_refit_takes_in_the_new_batches(workspace, tmp_path, articles):
    corpus(workspace, write_jsonl(tmp_path / "more.jsonl", articles[:20]), "--refit")
    first, second = manifest(workspace, 1)["models"], manifest(workspace, 2)["models"]
    assert {name for name in first if first[name] != second[name]} == {"classifier"}


def test_a_file_mended_before_it_was_read_does_not_block_the_workspace(tmp_path, articles):
    path = write_jsonl(tmp_path / "a.jsonl", articles[:2])
    corpus(tmp_path / "w", path, "--until", "fetch")
    write_jsonl(path, articles[:3])
    assert "changed or vanished" in corpus(tmp_path / "w", path, "--until", "dedup").err
    assert [record["text"] for record in wenmai("docs", tmp_path / "w", "--all").records] == articles[:3]


def test_new_data_needs_a_new_run_which_can_start_from_an_old_one(workspace):
    flags = ["--recipe", "t5-demo", "--set", "train.steps=3"]
    refused = wenmai("pretrain", workspace, *flags)
    assert (refused.status, "has train.steps 30, not 3" in refused.err) == (2, True)
    result = wenmai("pretrain", workspace, *flags, "--name", "next", "--from", "t5-demo")
    assert result.status == 0, result.err
    old, new = (read_json_lines(workspace / f"runs/{name}/metrics.jsonl") for name in ("t5-demo", "next"))
    assert abs(new[0]["eval_loss"] - old[-1]["eval_loss"]) < 1e-5


def test_an_edited_block_list_reaches_old_batches(tmp_path, articles):
    listed = tmp_path / "domains.txt"
    listed.write_text("other.example\n")
    corpus(
        tmp_path / "w",
        write_jsonl(tmp_path / "a.jsonl", articles[1:3]),
        "--until",
        "filter",
        "--set",
        f"filter.domain_files={listed}",
    )
    assert len(wenmai("docs", tmp_path / "w").records) == 2
    listed.write_text("example.com\n")
    assert "extract: nothing to do" in corpus(tmp_path / "w", "--until", "filter").err
    assert [record["reason"] for record in wenmai("docs", tmp_path / "w", "--all").records] == ["sensitive"] * 2
    listed.unlink()
    assert wenmai("corpus", "--out", tmp_path / "w", "--until", "filter").status == 2
