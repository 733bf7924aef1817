"""Runs a student's ONNX files, as a service would. It needs neither torch nor transformers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from training.distillation.runtime import onnxruntime

PRECISIONS = ("fp32", "int8", "int4")
INPUTS = ("input_ids", "attention_mask", "token_type_ids")
MATCHED = ("query", "query_mask", "document", "document_mask")
_AT_ONCE = 16  # texts. Those of like lengths go together

Texts = Sequence[Any]  # strings, or pairs of them


def file_of(folder: Path, name: str, precision: str) -> Path:
    return folder / (f"{name}.onnx" if precision == "fp32" else f"{name}-{precision}.onnx")


def stacked(rows: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Padded with zeros, and which places are real."""
    lengths = np.array([len(row) for row in rows])
    real = np.arange(lengths.max()) < lengths[:, None]
    whole = np.zeros((*real.shape, *rows[0].shape[1:]), rows[0].dtype)
    whole[real] = np.concatenate(rows)
    return whole, real.astype(whole.dtype)


class Served:
    def __init__(self, folder: Path, tokenizer: Tokenizer, length: int, precision: str, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.files = {
            name: path
            for name in ("model", "encoder", "matcher")
            if (path := file_of(folder, name, precision)).exists()
        }
        self._sessions = {
            name: onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
            for name, path in self.files.items()
        }
        self.is_dual = "matcher" in self.files
        self._tokenizer = Tokenizer.from_str(tokenizer.to_str())
        self._tokenizer.encode_special_tokens = True
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(length)

    def logits(self, texts: Texts) -> np.ndarray:
        if not self.is_dual:
            return np.stack(self._run("model", [(own.ids, own.type_ids) for own in map(self._encode, texts)]))
        groups = (list(zip(*texts[at : at + 16 * _AT_ONCE], strict=True)) for at in range(0, len(texts), 16 * _AT_ONCE))
        return np.concatenate([self.match(stacked(self.encode(a, 0)), stacked(self.encode(b, 1))) for a, b in groups])

    def encode(self, texts: Texts, side: int) -> list[np.ndarray]:
        """A dual encoder's states of queries (0) or documents (1)."""
        pairs = (self._encode(("", text) if side else (text, "")) for text in texts)
        rows = [[token for token, own in zip(pair.ids, pair.type_ids, strict=True) if own == side] for pair in pairs]
        found = self._run("encoder", [(ids, [side] * len(ids)) for ids in rows])
        return [states[: len(ids)] for states, ids in zip(found, rows, strict=True)]

    def match(self, queries: tuple[np.ndarray, np.ndarray], documents: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        """Each is what `stacked` gives. There is one query, or one for each document."""
        return self._sessions["matcher"].run(None, dict(zip(MATCHED, (*queries, *documents), strict=True)))[0]

    def _encode(self, text: Any) -> Any:
        return self._tokenizer.encode(text) if isinstance(text, str) else self._tokenizer.encode(*text)

    def _run(self, name: str, rows: list[tuple[list[int], list[int]]]) -> list[np.ndarray]:
        order = sorted(range(len(rows)), key=lambda index: len(rows[index][0]))
        found: dict[int, np.ndarray] = {}
        for group in (order[at : at + _AT_ONCE] for at in range(0, len(rows), _AT_ONCE)):
            both, real = stacked([np.array(rows[index]).T for index in group])
            (results,) = self._sessions[name].run(
                None, dict(zip(INPUTS, (both[..., 0], real, both[..., 1]), strict=True))
            )
            found.update(zip(group, results, strict=True))
        return [found[index] for index in range(len(rows))]
