"""Scores queries against documents that a dual encoder has read once."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax
from tokenizers import Tokenizer

from pipeline.errors import UsageError
from pipeline.progress import bar
from pipeline.tasks.reading import read_texts
from pipeline.workspace.lock import locked
from pipeline.workspace.storage import MANIFEST, checksum, read_json, replacing, write_json
from training.distillation.serving import Served, blocks

_AT_ONCE = 1024  # documents
_STATES = "states.f32"


def rank(
    model: Path, queries: Path, documents: Path | None, cache: Path, top: int, label: str, threads: int
) -> Iterator[dict[str, Any]]:
    scores, config = read_json(model / "scores.json") or {}, read_json(model / "hf/config.json") or {}
    if not config.get("dual"):
        raise UsageError(f"{model} is no result of `wenmai distill --method virt`.")
    try:
        length = read_json(model / "hf/tokenizer_config.json")["model_max_length"]
        tokenizer = Tokenizer.from_file(str(model / "hf/tokenizer.json"))
        served = Served(model / "onnx", tokenizer, length, scores["precision"], threads)
    except Exception as error:  # tokenizers and ONNX Runtime have no narrower class in common
        raise UsageError(f"{model} is incomplete or damaged: {error}") from None
    if served.files.keys() != {"encoder", "matcher"}:
        raise UsageError(f"{model} is incomplete: its onnx/ lacks the encoder or the matcher.")
    worth, asked = (
        _worth([config["id2label"][str(i)] for i in range(len(config["id2label"]))], label),
        read_texts(queries),
    )
    stored = _cached(served, documents, cache)
    flat = np.memmap(cache / _STATES, np.float32, "r").reshape(sum(stored["lengths"]), -1)
    states = np.split(flat, np.cumsum(stored["lengths"])[:-1])
    for start in range(0, len(asked), _AT_ONCE):
        some = served.encode(asked[start : start + _AT_ONCE], 0)
        best = [np.zeros((2, 0))] * len(some)  # for each query, scores above rows
        for first in range(0, len(states), _AT_ONCE):
            part = list(blocks(states[first : first + _AT_ONCE]))
            for i, query in enumerate(some):
                expected = softmax(served.against(query, part), 1) @ worth
                both = np.hstack([best[i], [expected, first + np.arange(len(expected))]])
                best[i] = both[:, (-both[0]).argsort(kind="stable")[:top]]
        for text, own in zip(asked[start:], best, strict=False):
            found = [
                {"row": int(row) + 1, "text": stored["texts"][int(row)], "score": round(s, 6)}
                for s, row in own.T.tolist()
            ]
            yield {"query": text, "documents": found}


def _worth(labels: list[str], label: str) -> np.ndarray:
    """Of each label: 1 for the one that is asked for, or else the grade that it is."""
    if label in labels or (not label and all(own.isdecimal() for own in labels)):
        return np.array([own == label if label else int(own) for own in labels], float)
    raise UsageError(f"Give --label with the one to rank by: {', '.join(labels)}.")


def _cached(served: Served, documents: Path | None, cache: Path) -> dict[str, Any]:
    """Encodes the documents, unless the cache has just these from just this model."""
    encoder = checksum(served.files["encoder"])
    stored: Any = read_json(cache / MANIFEST)
    if stored is not None and "encoder" not in stored:
        raise UsageError(f"{cache} has another {MANIFEST}. Give --cache a folder of its own.")
    if not documents and not stored:
        raise UsageError(f"{cache} has no documents yet. Give them with --documents.")
    texts = read_texts(documents) if documents else (stored or {})["texts"]
    if stored and (stored["encoder"], stored["texts"]) == (encoder, texts):
        return stored
    lengths = []
    with locked(cache):
        (cache / MANIFEST).unlink(missing_ok=True)
        with replacing(cache / _STATES) as temporary, temporary.open("wb") as file, bar("encode", len(texts)) as update:
            for start in range(0, len(texts), _AT_ONCE):
                for states in served.encode(texts[start : start + _AT_ONCE], 1):
                    file.write(states.tobytes())
                    lengths.append(len(states))
                update(len(lengths), "")
        write_json(cache / MANIFEST, stored := {"encoder": encoder, "lengths": lengths, "texts": texts})
    return stored
