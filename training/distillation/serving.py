"""Runs a student's ONNX files, as a service would. It needs neither torch nor transformers."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from training.distillation.runtime import onnxruntime
from training.finetuning.grouping import groups

PRECISIONS = ("fp32", "int8", "int4")
INPUTS = ("input_ids", "attention_mask", "token_type_ids")
MATCHED = ("query", "query_mask", "document", "document_mask")
_TOKENS_AT_ONCE, _PAIRS_AT_ONCE = 1024, 256

Rows = list[tuple[list[int], list[int]]]  # ids and token types
Stack = tuple[np.ndarray, np.ndarray]
Block = tuple[list[int], Stack]  # rows of like lengths, with their indices


def file_of(folder: Path, name: str, precision: str) -> Path:
    return folder / (f"{name}.onnx" if precision == "fp32" else f"{name}-{precision}.onnx")


def stacked(rows: Sequence[np.ndarray]) -> Stack:
    """Padded with zeros, and which places are real."""
    lengths = np.array([len(row) for row in rows])
    whole = np.zeros((len(rows), lengths.max(), *rows[0].shape[1:]), rows[0].dtype)
    for place, row in zip(whole, rows, strict=True):
        place[: len(row)] = row
    return whole, (np.arange(whole.shape[1]) < lengths[:, None]).astype(whole.dtype)


def blocks(rows: Sequence[np.ndarray]) -> Iterator[Block]:
    for group in groups([len(row) for row in rows], _TOKENS_AT_ONCE):
        yield group, stacked([rows[index] for index in group])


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
        return [row for part in parts for row in self._match(*(stacked(self._side(part, side)) for side in (0, 1)))]

    def encode(self, texts: Sequence[str], side: int) -> list[np.ndarray]:
        """A dual encoder's states of queries (0) or documents (1)."""
        pairs = (self._tokenizer.encode(*(("", text) if side else (text, ""))) for text in texts)
        return self._side([(pair.ids, pair.type_ids) for pair in pairs], side)

    def against(self, query: np.ndarray, documents: Iterable[Block]) -> np.ndarray:
        """The logits of one query's states with each document's, in the order that `blocks` was given them."""
        one = stacked([query])
        places, found = zip(*((group, self._match(one, block)) for group, block in documents), strict=True)
        return np.concatenate(found)[np.concatenate(places).argsort()]

    def _match(self, queries: Stack, documents: Stack) -> np.ndarray:
        return self._sessions["matcher"].run(None, dict(zip(MATCHED, (*queries, *documents), strict=True)))[0]

    def _side(self, pairs: Rows, side: int) -> list[np.ndarray]:
        texts = ([token for token, own in zip(*pair, strict=True) if own == side] for pair in pairs)
        return self._run("encoder", [(ids, [side] * len(ids)) for ids in texts])

    def _run(self, name: str, rows: Rows) -> list[np.ndarray]:
        found: dict[int, np.ndarray] = {}
        for group, (both, real) in blocks([np.array(row).T for row in rows]):
            (results,) = self._sessions[name].run(
                None, dict(zip(INPUTS, (both[..., 0], real, both[..., 1]), strict=True))
            )
            found.update(zip(group, results, strict=True))
        return [found[i][: len(ids)] if found[i].ndim > 1 else found[i] for i, (ids, _) in enumerate(rows)]
