"""Calls the command line in this process, so that all tests share one Spark session."""

import io
import json
import shutil
import socket
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from itertools import count
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from pipeline.cli.main import main
from pipeline.workspace.layout import Workspace

EXECUTABLE = Path(sys.executable).with_name("wenmai")
SMALL_SETTINGS = ["fetch.part_mb=0.1", "gpt.tokens=60000", "train.steps=30"]
SMALL = [word for setting in SMALL_SETTINGS for word in ("--set", setting)]


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def records(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.split("\n")[:-1]]


def wenmai(*arguments, answer=""):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    called = patch.multiple("sys", argv=["wenmai", *map(str, arguments)], stdin=io.StringIO(answer))
    with called, redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as stop:
            return Result(stop.code, out.buffer.getvalue().decode(), err.getvalue())


def corpus(workspace, *flags):
    result = wenmai("corpus", "--out", workspace, *flags)
    assert result.status == 0, result.err
    return result


def deduplicated(workspace, *flags):
    """All records, after dedup."""
    corpus(workspace, "--until", "dedup", *flags)
    return wenmai("docs", workspace, "--all").records


def write_jsonl(path, texts, host="example.com"):
    """`host` may have a place for the row's number."""
    urls = (f"https://{host.format(i)}/{path.stem}/{i}" for i in count())
    rows = (json.dumps({"url": url, "text": text}) for url, text in zip(urls, texts, strict=False))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(row + "\n" for row in rows))
    return path


def snapshot(folder, pattern="**/*"):
    return {path: path.stat().st_mtime_ns for path in folder.glob(pattern) if path.is_file()}


def outcome(workspace):
    """All that a user gets from a workspace's newest release."""
    stored = Workspace.at(str(workspace))
    release, shards = stored.manifest(stored.releases()[-1]), stored.shards(stored.releases()[-1])
    verified = wenmai("status", workspace, "--verify")
    assert verified.status == 0, verified.out + verified.err
    files = release["files"] | json.loads((shards / "manifest.json").read_bytes())["files"]
    return release["release"], release["counts"], files, wenmai("docs", workspace, "--all").records


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds=180, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(pause)
    return result


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def can_mount():
    return bool(shutil.which("unshare")) and not subprocess.run(["unshare", "-rm", "true"], check=False).returncode


def manifest(workspace, release):
    return json.loads((workspace / f"releases/{release}/manifest.json").read_text())
