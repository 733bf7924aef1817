"""Passages as the model's tokens: `[CLS] first [SEP] second [SEP]`."""

from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from pipeline.annotate.tags import COLUMNS, IN_ENTITY, IN_PHRASE, MARKS
from pipeline.tokens.vocabulary import WORD_START
from pipeline.workspace.storage import read_json
from training.encoders.data.passage import STARTS, Passage

WORDS = "words.json"  # what a second encoder reads beyond the tokenizer's tokens


class Labels(NamedTuple):
    at: Any  # the positions of tokens
    values: Any  # a number for each, or a row of numbers


@dataclass(slots=True)
class Example:
    """Arrays have a row for each token."""

    tokens: np.ndarray  # as the model reads them, so after masking
    original: np.ndarray
    parts: np.ndarray  # which passage each belongs to. The model is told whether that is even or odd
    spans: np.ndarray  # its characters in `text`, none if it is special
    tags: np.ndarray  # those of its first character
    text: str  # the passages, joined
    masked: np.ndarray  # whether it is to be predicted
    answer: Any = None  # what the objective that made the example knows of it, such as its class
    in_words: Example | None = None  # what a second encoder reads
    labels: dict[str, Labels] = field(default_factory=dict)  # by objective

    @property
    def is_text(self) -> np.ndarray:
        return self.spans[:, 1] > self.spans[:, 0]

    @property
    def starts_word(self) -> np.ndarray:
        return self.tags[:, MARKS] & STARTS > 0


class Vocabulary:
    def __init__(self, folder: Path) -> None:
        """`folder` has any tokenizer in BERT's manner."""
        self._tokenizer = tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # `[MASK]` in crawled text stays text
        names, ids = read_json(folder / "tokenizer_config.json"), tokenizer.get_vocab()
        self.cls, self.sep, self.mask = (ids[names[f"{n}_token"]] for n in ("cls", "sep", "mask"))
        self.size = max(ids.values()) + 1
        special = [index for index, token in tokenizer.get_added_tokens_decoder().items() if token.special]
        self.ordinary = np.setdiff1d(np.arange(self.size), special)
        self.words = {word: index for index, word in enumerate(read_json(folder / WORDS) or [], self.size)}

    def ids(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    def example(self, passages: tuple[Passage, ...], length: int) -> Example:
        """If they do not fit, the longest lose their ends."""
        encoded = [self._tokenizer.encode(passage.text, add_special_tokens=False) for passage in passages]
        counts = [len(own) for own in encoded]
        for _ in range(sum(counts) + len(counts) + 1 - length):
            counts[counts.index(max(counts))] -= 1
        ids, spans, edges, shifts = [self.cls], [(0, 0)], [0], [0]
        for passage, own, count in zip(passages, encoded, counts, strict=True):
            edges += [len(ids), len(ids) + count]
            ids += [*own.ids[:count], self.sep]
            spans += [*own.offsets[:count], (0, 0)]
            shifts.append(shifts[-1] + len(passage))
        parts = np.repeat(np.arange(len(counts)), [count + 1 + (not i) for i, count in enumerate(counts)])
        at = np.fromiter(chain.from_iterable(spans), np.int64).reshape(-1, 2) + np.array(shifts)[parts, None]
        tags = np.concatenate([*(passage.tags for passage in passages), np.zeros((1, len(COLUMNS)), np.uint8)])[
            at[:, 0]
        ]
        marks = tags[:, MARKS]
        marks[1:][at[1:, 0] < at[:-1, 1]] = IN_PHRASE | IN_ENTITY  # the later bytes of one character
        marks[edges] = marks[edges] & ~np.uint8(IN_PHRASE | IN_ENTITY) | WORD_START
        tags[edges[::2]] = WORD_START, 0, 0, 0
        tokens, text = np.array(ids), "".join(passage.text for passage in passages)
        return Example(tokens.copy(), tokens, parts, at, tags, text, np.zeros(len(ids), bool))
