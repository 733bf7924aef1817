"""Runs a student's ONNX files, as a service would. It needs neither torch nor transformers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from training.distillation.runtime import onnxruntime

PRECISIONS = ("fp32", "int8", "int4")
INPUTS = ("input_ids", "attention_mask", "token_type_ids")
MATCHED = ("query", "query_mask", "document", "document_mask")
_AT_ONCE, _PAIRS_AT_ONCE = 16, 256  # the former are texts of like lengths

Rows = list[tuple[list[int], list[int]]]  # ids and token types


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

    def logits(self, features: Sequence[dict[str, list[int]]]) -> list[np.ndarray]:
        """Of what the tokenizer gives for each sequence. Those of a tagger or a reader have a row for each token."""
        rows = [(own["input_ids"], own.get("token_type_ids") or [0] * len(own["input_ids"])) for own in features]
        if not self.is_dual:
            return self._run("model", rows)
        parts = (rows[at : at + _PAIRS_AT_ONCE] for at in range(0, len(rows), _PAIRS_AT_ONCE))
        return [row for part in parts for row in self.match(*(stacked(self._side(part, side)) for side in (0, 1)))]

    def encode(self, texts: Sequence[str], side: int) -> list[np.ndarray]:
        """A dual encoder's states of queries (0) or documents (1)."""
        pairs = (self._tokenizer.encode(*(("", text) if side else (text, ""))) for text in texts)
        return self._side([(pair.ids, pair.type_ids) for pair in pairs], side)

    def match(self, queries: tuple[np.ndarray, np.ndarray], documents: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        """Each is what `stacked` gives. There is one query, or one for each document."""
        return self._sessions["matcher"].run(None, dict(zip(MATCHED, (*queries, *documents), strict=True)))[0]

    def _side(self, pairs: Rows, side: int) -> list[np.ndarray]:
        texts = ([token for token, own in zip(*pair, strict=True) if own == side] for pair in pairs)
        return self._run("encoder", [(ids, [side] * len(ids)) for ids in texts])

    def _run(self, name: str, rows: Rows) -> list[np.ndarray]:
        order = sorted(range(len(rows)), key=lambda index: len(rows[index][0]))
        found: dict[int, np.ndarray] = {}
        for group in (order[at : at + _AT_ONCE] for at in range(0, len(rows), _AT_ONCE)):
            both, real = stacked([np.array(rows[index]).T for index in group])
            (results,) = self._sessions[name].run(
                None, dict(zip(INPUTS, (both[..., 0], real, both[..., 1]), strict=True))
            )
            found.update(zip(group, results, strict=True))
        return [found[i][: len(ids)] if found[i].ndim > 1 else found[i] for i, (ids, _) in enumerate(rows)]
