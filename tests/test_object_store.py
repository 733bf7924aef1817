"""A workspace on a local S3 server."""

import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from pipeline.errors import Busy, WenmaiError
from pipeline.workspace import lease
from pipeline.workspace.layout import Workspace
from tests.command import corpus, outcome, wenmai, write_jsonl


@pytest.fixture
def leases(s3, request, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.1)
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 2)
    return Workspace.at(f"s3://bucket/{request.node.name}").root / ".lock"


@pytest.mark.slow
def test_a_refresh_and_a_purge_give_what_they_give_in_a_folder(s3, workspace, articles, tmp_path):
    wenmai("prune", workspace, "--yes")
    files = [
        path
        for path in workspace.rglob("*")
        if path.is_file() and path.name != ".lock" and "checkpoints" not in path.parts
    ]
    s3.put([str(path) for path in files], [f"bucket/工作 区/{path.relative_to(workspace)}" for path in files])
    more = write_jsonl(tmp_path / "more.jsonl", articles[:12])
    s3.put_file(str(more), "bucket/input/more.jsonl")
    url = wenmai("docs", workspace).records[0]["url"]
    for out, source in ((workspace, more), ("s3://bucket/工作 区", "s3://bucket/input")):
        corpus(out, source, "--until", "dedup")
        for call in (("remove", out, "--url", url, "--purge", "--yes"), ("prune", out, "--keep", "1", "--yes")):
            result = wenmai(*call)
            assert result.status == 0, result.err
    assert outcome("s3://bucket/工作 区") == outcome(workspace)
    stored = {name.removeprefix("bucket/工作 区/") for name in s3.find("bucket/工作 区/releases")}
    assert stored == {str(p.relative_to(workspace)) for p in workspace.glob("releases/**/*") if p.is_file()}


def test_a_prefix_that_holds_other_files_is_refused_untouched(s3, sample):
    s3.pipe("bucket/theirs/photo.jpg", b"x")
    for out, status, words in (("s3://bucket/theirs", 2, "holds other files"), ("s3://nowhere/w", 1, "bucket")):
        result = wenmai("corpus", sample / "crawl", "--out", out, "--until", "fetch")
        assert (result.status, words in result.err) == (status, True), result.err
    assert s3.find("bucket/theirs") == ["bucket/theirs/photo.jpg"]
    assert not s3.exists("nowhere")


def test_of_jobs_that_start_together_one_gets_the_lease(leases):
    together = threading.Barrier(4)

    def take(_):
        together.wait()
        with suppress(Busy), lease.leased(leases):
            together.wait()
            return True
        together.wait()
        return False

    for _ in range(3):
        with ThreadPoolExecutor(4) as pool:
            assert sum(pool.map(take, range(4))) == 1


def test_the_lease_of_a_job_that_died_on_this_machine_is_free_at_once(leases, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 1e9)
    root = f"layout.Workspace.at('{leases.parent}').root"
    hold = f"from pipeline.workspace import layout, lock\nwith lock.locked({root}): input('held\\n')"
    with subprocess.Popen([sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(Busy), lease.leased(leases):
            pass
        holder.kill()
    with lease.leased(leases):
        assert [path.name for path in leases.iterdir()] == ["000000000002"]


def test_a_lease_of_another_machine_holds_while_it_is_renewed_and_then_expires(leases, monkeypatch):
    with lease.leased(leases):
        held = json.loads((leases / "000000000001").read_bytes())
        monkeypatch.setattr(lease, "_machine", lambda: "another")
        with pytest.raises(Busy), lease.leased(leases):
            pass
    (leases / "000000000001").write_text(json.dumps(held))
    with lease.leased(leases):
        assert json.loads((leases / "000000000002").read_bytes())["machine"] == "another"


def test_a_job_that_loses_its_lease_stops(leases):
    def work():
        with lease.leased(leases):
            (leases / "000000000002").write_text("{}")
            time.sleep(60)

    with pytest.raises(WenmaiError, match="could not be renewed"):
        work()
