"""A folder with one result: `hf/` and whatever else, and last `scores.json`. It is never overwritten."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pipeline.errors import UsageError, resumable
from pipeline.progress import log
from pipeline.workspace.lock import locked
from pipeline.workspace.storage import UNFINISHED, clear, delete, read_manifest, write_json

SCORES = "scores.json"
_FILES = ("hf", "onnx", "report.html", "predictions.jsonl")
Scores = dict[str, Any]


def result_in(out: Path, key: str, make: Callable[[Path, Path], Scores]) -> Scores:
    """`make(work, made)` keeps in `work` what a second try can use, and writes the result's files in `made`."""
    work = out / f".{key}{UNFINISHED}"
    with locked(out), resumable():
        scores = read_manifest(out / SCORES)
        if scores and scores.get("fingerprint") == key:
            log.info("%s: nothing to do", out)
        elif (out / SCORES).exists() or (any((out / name).exists() for name in _FILES) and not work.exists()):
            raise UsageError(f"{out} holds the result of another model, task or settings. Give another --out.")
        else:
            clear(made := work / "made")
            scores = make(work, made) | {"fingerprint": key}
            for path in list(made.iterdir()):
                delete(out / path.name)
                path.rename(out / path.name)
            write_json(out / SCORES, scores)
        for unfinished in out.glob(f".{'[0-9a-f]' * len(key)}{UNFINISHED}"):
            delete(unfinished)
    return scores
