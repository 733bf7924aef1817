"""Calls the command line in this process, so that all tests share one Spark session."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from pipeline.cli.main import main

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


def wenmai(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    with patch("sys.argv", ["wenmai", *map(str, arguments)]), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as stop:
            return Result(stop.code, out.buffer.getvalue().decode(), err.getvalue())


def write_jsonl(path, texts):
    rows = (json.dumps({"url": f"https://example.com/{path.stem}/{i}", "text": text}) for i, text in enumerate(texts))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(row + "\n" for row in rows))
    return path


def snapshot(folder, pattern="**/*"):
    return {path: path.stat().st_mtime_ns for path in folder.glob(pattern) if path.is_file()}


def manifest(workspace, release):
    return json.loads((workspace / f"releases/{release}/manifest.json").read_text())
