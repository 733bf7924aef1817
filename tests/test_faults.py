"""Each fault is made to happen, and what the next run leaves is compared with an unbroken run."""

import os
import random
import shutil
import signal
import subprocess
from contextlib import suppress
from functools import partial

import psutil
import pytest

from pipeline.graph import STAGES
from tests.command import (
    EXECUTABLE,
    SMALL,
    can_mount,
    corpus,
    deduplicated,
    outcome,
    snapshot,
    wait_until,
    wenmai,
    write_jsonl,
)

STEPS = ("extract", "filter", "trim", "signatures", "dedup", "perplexity", "quality", "release")
STORED = [
    *(f"batches/0001/{step}/*.parquet" for step in STEPS),
    *("batches/0001/dedup/*.json", "batches/0001/tokenize/*.train.bin", "models/*/model.kenlm"),
    *("workspace.json", "batches/0001/batch.json", "releases/1/manifest.json", "releases/1/report.html"),
    *("releases/1/corpus/*", "releases/1/shards/train*.idx", "releases/1/shards/tokenizer.json"),
]
RARELY_HIT = [
    "releases/1/shards/manifest.json",
    "models/*/classifier.npz",
    "models/*/hf/model.safetensors",
    "models/*/train.parquet",
]


@pytest.fixture(scope="module")
def unbroken(demo):
    return outcome(demo)


def damage(workspace, pattern, how):
    path = min(workspace.glob(pattern))
    if how == "deleted":
        path.unlink()
    else:
        os.truncate(path, path.stat().st_size // 2)
    return path


def test_files_that_are_cut_short_are_named_and_rebuilt(workspace, unbroken):
    paths = [damage(workspace, pattern, "cut") for pattern in STORED]
    verified = wenmai("status", workspace, "--verify")
    assert verified.status == 1
    assert all(str(path.relative_to(workspace)) in verified.out for path in paths if path.parent.name != "dedup")
    assert "dedup/00000" in verified.out
    log = corpus(workspace).err
    assert all(str(path) in log for path in paths if path.parent.name != "dedup")
    assert outcome(workspace) == unbroken


def test_a_lost_manifest_loses_no_text_even_if_the_input_is_gone(articles, tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", articles[1:4])
    records = deduplicated(tmp_path / "w", source)
    source.unlink()
    damage(tmp_path / "w", "batches/0001/extract/*.json", "deleted")
    assert deduplicated(tmp_path / "w") == records


def test_a_changed_byte_is_found_by_its_checksum(workspace, unbroken):
    path = min(workspace.glob("releases/1/shards/train*.bin"))
    path.write_bytes(path.read_bytes()[::-1])
    verified = wenmai("status", workspace, "--verify")
    assert verified.status == 1
    assert [str(path.relative_to(workspace)), "changed"] in map(str.split, verified.out.splitlines())
    path.unlink()
    corpus(workspace)
    assert outcome(workspace) == unbroken


@pytest.mark.slow
@pytest.mark.parametrize("how", ["cut", "deleted"])
@pytest.mark.parametrize("pattern", STORED + RARELY_HIT)
def test_any_one_stored_file_can_be_lost(demo, unbroken, tmp_path, pattern, how):
    workspace = tmp_path / "w"
    subprocess.run(["cp", "-a", demo, workspace], check=True)  # with its hard links
    damage(workspace, pattern, how)
    corpus(workspace)
    assert outcome(workspace) == unbroken


@pytest.fixture
def fitted(workspace):
    """A workspace with no input yet, but the demo's models."""
    for name in ("batches", "releases", "runs"):
        shutil.rmtree(workspace / name)
    return workspace


def command(sample, out):
    return [EXECUTABLE, "corpus", sample / "crawl", "--reference", sample / "reference", "--out", out, *SMALL]


def start(sample, out):
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # even if the tests run in the background
    return psutil.Popen(command(sample, out), start_new_session=True, preexec_fn=heed_ctrl_c, **pipes)


def finish(process):
    _, log = process.communicate()
    assert process.returncode == 0, log
    return log


def count_files(folder):
    return sum(len(names) for _, _, names in os.walk(folder))


@pytest.mark.slow
def test_kill_9_at_twenty_points(sample, demo, unbroken, tmp_path):
    """A point is a number of files, so the points are spread over the stages and not over time."""
    out, rng = tmp_path / "w", random.Random(0)
    total = count_files(demo) - count_files(demo / "runs")
    for share in range(20):
        point = 1 + int((share + rng.random()) * (total - 20) / 20)
        finished = snapshot(out, "batches/*/*/*.json")
        process = start(sample, out)
        wait_until(lambda: count_files(out) >= point or process.poll() is not None)  # noqa: B023
        family = process.children(recursive=True)
        for victim in [process, *family * (share % 2)]:  # the machine goes down, or only the driver
            with suppress(psutil.NoSuchProcess):
                victim.kill()
        _, log = process.communicate()
        assert process.returncode == -signal.SIGKILL, log
        assert finished.items() <= snapshot(out, "batches/*/*/*.json").items()
    finish(start(sample, out))
    assert outcome(out) == unbroken
    assert not list(out.rglob("*.tmp"))


@pytest.mark.slow
@pytest.mark.parametrize("step", ["extract", "dedup"])
def test_a_killed_worker_is_replaced(sample, fitted, unbroken, step):
    process = start(sample, fitted)
    wait_until(
        lambda: (
            len(list(fitted.glob(f"batches/0001/{'signatures' if step == 'dedup' else step}/*.json")))
            >= (7 if step == "dedup" else 2)
        )
    )
    workers = [
        p for p in process.children(recursive=True) if p.parent().name().startswith("python") and p.parent() != process
    ]
    assert workers
    for worker in workers:
        worker.kill()
    finish(process)
    assert outcome(fitted) == unbroken


@pytest.mark.slow
@pytest.mark.parametrize("after", ["batch.json", "extract/*.json", "signatures/*.json", "perplexity"])
def test_ctrl_c_gives_one_message(sample, fitted, unbroken, after):
    process = start(sample, fitted)
    wait_until(lambda: list(fitted.glob(f"batches/0001/{after}")))
    os.killpg(process.pid, signal.SIGINT)
    _, log = process.communicate()
    stages = (*(f"{name}: " for name in STAGES), "Starting Spark", "WARNING: Using incubator")
    assert [line for line in log.splitlines() if not line.startswith(stages)] == [
        "error: Interrupted. Finished work is kept: run the same command to go on."
    ]
    assert process.returncode == 1
    finish(start(sample, fitted))
    assert outcome(fitted) == unbroken


@pytest.mark.slow
def test_of_two_runs_started_together_one_is_refused(sample, unbroken, tmp_path):
    both = [start(sample, tmp_path / "w") for _ in range(2)]
    logs = {process.communicate()[1]: process.returncode for process in both}
    assert sorted(logs.values()) == [0, 1]
    assert f"error: Another job is writing to {tmp_path / 'w'}. Try again when it has ended.\n" in logs
    assert outcome(tmp_path / "w") == unbroken


FILLING = """
set -e; disk=$1 seed=$2 result=$3; shift 3
mount -t tmpfs -o size=64m tmpfs "$disk"
cp -a "$seed" "$disk/w"
for free in 0 100 500 500 500; do
    cat /dev/zero >>"$disk/filler" 2>/dev/null || truncate --size=-${free}K "$disk/filler"
    "$@" 2>"$result.log" >/dev/null && exit 9
    grep -c Traceback "$result.log" || tail -1 "$result.log"
done
rm "$disk/filler"
"$@" >/dev/null
cp -a "$disk/w" "$result"
"""


@pytest.mark.slow
def test_a_full_disk_commits_nothing(sample, fitted, unbroken, tmp_path):
    if not can_mount():
        pytest.skip("needs a mount namespace")
    (tmp_path / "disk").mkdir()
    arguments = [tmp_path / "disk", fitted, tmp_path / "result", *command(sample, tmp_path / "disk/w")]
    done = subprocess.run(
        ["unshare", "-rm", "bash", "-c", FILLING, "bash", *arguments], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    lines = done.stdout.splitlines()
    assert lines[::2] == ["0"] * 5
    assert all(line.startswith("error: ") and "No space left on device" in line for line in lines[1::2])
    assert outcome(tmp_path / "result") == unbroken
