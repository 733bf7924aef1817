"""Each mistake gives one message, as early as it can be known."""

import signal
import subprocess
import sys

import pytest

from tests.command import EXECUTABLE, snapshot, wenmai, write_jsonl


def assert_refused(result, status, words):
    assert result.status == status, result.err
    assert result.out == ""
    assert result.err.startswith("error: ")
    assert result.err.count("\n") == 1
    assert words in result.err


@pytest.fixture
def here(tmp_path, monkeypatch, sample, articles):
    monkeypatch.chdir(tmp_path)
    for name in ("crawl", "reference"):
        (tmp_path / name).symlink_to(sample / name)
    write_jsonl(tmp_path / "few.jsonl", articles[1:4])
    (tmp_path / "fields.jsonl").write_text('{"body": "正文", "link": "a"}\n')
    (tmp_path / "photo.jpg").write_text("x")
    (tmp_path / "broken.toml").write_text("[filter\n")
    (tmp_path / "empty").mkdir()
    (tmp_path / "nothing.warc.gz").touch()
    (tmp_path / "picture.txt").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\xff\xfe")
    return tmp_path


RUN = "run crawl --reference reference --out w"


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ("run nowhere --reference reference --out w", 2, "no file or folder nowhere"),
        ("run crawl --reference nowhere --out w", 2, "no file or folder nowhere"),
        ("run crawl/*.jsonl --reference reference --out w", 2, "no file or folder crawl/*.jsonl"),
        ("run --reference reference --out w", 2, "Name some input"),
        ("corpus empty --out w", 2, "empty holds no files"),
        ("corpus photo.jpg --out w", 2, "Cannot tell the kind of"),
        ("corpus fields.jsonl --out w --until extract", 2, "It has: body, link"),
        ("corpus crawl --out w", 2, "need reference text"),
        ("corpus crawl --out w --until perplexity", 2, "need reference text"),
        ("corpus crawl --reference few.jsonl --out w", 1, "reference text is too small"),
        ("corpus crawl --out photo.jpg --until fetch", 2, "is a file"),
        ("corpus crawl --out . --until fetch", 2, "holds other files"),
        ("corpus . --out w --until fetch", 2, "Keep the two apart"),
        (f"{RUN} --set quality.treshold=0.6", 2, "nearest is quality.threshold"),
        (f"{RUN} --set quality.threshold=2", 2, "quality.threshold = '2'"),
        (f"{RUN} --set quality.threshold=nan", 2, "finite"),
        (f"{RUN} --set quality", 2, "section.key=value"),
        (f"{RUN} --config broken.toml", 2, "broken.toml is not TOML"),
        (f"{RUN} --config nowhere.toml", 2, "Cannot read nowhere.toml"),
        (f"{RUN} --set spark.master=locale", 2, "no master URL"),
        (f"{RUN} --set kenlm.model=nowhere", 2, "kenlm.model"),
        (f"{RUN} --set filter.language_model=photo.jpg", 2, "not a fastText model"),
        (f"{RUN} --recipe t5-huge", 2, "The recipes are"),
        (f"{RUN} --name ../escape", 2, "cannot name a run"),
        (f"{RUN} --set train.steps=2", 2, "at least 3 steps"),
        (f"{RUN} --set train.tensor_parallel=3", 2, "does not divide"),
        (f"{RUN} --set train.pipeline_parallel=3", 2, "more than the 2 layers"),
        ("pretrain w --recipe t5-demo", 2, "is not a workspace"),
        ("corpus crawl --out ftp://127.0.0.1/w --until fetch", 2, "a folder or s3://BUCKET/PREFIX"),
        (f"{RUN} --set trim.min_documents=1", 2, "every line is in one document"),
        (f"{RUN} --set decontaminate.tasks=nowhere", 2, "which does not exist"),
        ("remove w", 2, "Name what to remove"),
        ("remove w --domain https://example.com/page", 2, "has a path"),
        ("remove w --domain ***", 2, "is not a domain name"),
        ("remove w --url a --purge --undo", 2, "not both"),
        ("corpus nothing.warc.gz --out w --until dedup", 2, "There is nothing in"),
        ("preview crawl --set filter.term_files=picture.txt", 2, "picture.txt is not text"),
        (f"{RUN} --set kenlm.model=picture.txt", 2, "no ARPA or binary model"),
        (f"{RUN} --recipe=", 2, "name of the recipe is empty"),
        ("corpus crawl --out= --until fetch", 2, "path of the workspace is empty"),
        ("corpus crawl --out photo.jpg/w --until fetch", 2, "is a file or lies under one"),
        ("join photo.jpg", 2, "no run's folder"),
        ("finetune ./nowhere --task empty --out w", 2, "no folder ./nowhere"),
        ("compare w", 2, "is not a workspace"),
        ("prune w", 2, "is not a workspace"),
        ("docs w", 2, "is not a workspace"),
        ("status empty", 2, "is not a workspace"),
    ],
)
def test_a_bad_call_is_refused_before_anything_is_written(here, command, status, words):
    before = set(here.iterdir())
    assert_refused(wenmai(*command.split()), status, words)
    assert set(here.iterdir()) == before


def test_an_empty_file_is_named(here):
    assert wenmai("preview", "nothing.warc.gz") == (0, "", f"warning: There is nothing in {here}/nothing.warc.gz.\n")


@pytest.mark.parametrize("version", [None, "11.0.2", "1.8.0_402"])
def test_missing_or_old_java_is_named(here, monkeypatch, version):
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", str(here / "empty"))
    if version:
        (here / "empty/java").write_text(f"#!/bin/sh\necho 'openjdk version \"{version}\"' >&2\n")
        (here / "empty/java").chmod(0o755)
    assert_refused(wenmai(*RUN.split()), 1, "Spark needs Java 17 or newer")
    assert not (here / "w").exists()


def test_a_corpus_too_small_to_train_on_stops_before_any_model_is_fitted(here):
    result = wenmai("run", "few.jsonl", "--reference", "reference", "--out", "w")
    assert result.status == 1
    assert "too small to train on" in result.err.splitlines()[-1]
    assert not (here / "w/models").exists()


def test_a_failure_inside_a_task_keeps_its_one_message(here):
    assert wenmai("corpus", "few.jsonl", "--out", "w", "--until", "extract").status == 0
    (here / "few.jsonl").unlink()
    result = wenmai("corpus", "--out", "w", "--until", "extract", "--set", "extract.max_mb=1")
    assert result.status == 1
    assert result.err.splitlines()[-1].startswith(f"error: {here}/few.jsonl has to be read")


def test_a_newer_format_is_refused_untouched(here):
    (here / "empty/workspace.json").write_text('{"format": 99}')
    before = snapshot(here / "empty")
    for call in ("corpus crawl --out empty --until fetch", "remove empty --url a", "prune empty", "status empty"):
        assert_refused(wenmai(*call.split()), 2, "has format 99")
    assert snapshot(here / "empty") == before


def test_a_second_writer_is_refused_until_the_first_dies(here):
    hold = "import pathlib, pipeline.workspace.lock as l\nwith l.locked(pathlib.Path('w')): input('held\\n')"
    call = ("corpus", "crawl", "--out", "w", "--until", "fetch")
    with subprocess.Popen([sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert_refused(wenmai(*call), 1, "Another job is writing")
        holder.kill()
    assert wenmai(*call).status == 0


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_gives_one_message(demo, sent):
    command = ["env", "--default-signal=INT"] * (sys.platform == "linux") + [EXECUTABLE, "docs", demo, "--all"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()  # it then waits for the pipe to be read
        process.send_signal(sent)
        assert (process.communicate()[1], process.returncode) == (b"error: Interrupted.\n", 1)
