"""A release's shards: three files for each corpus file and split, the tokenizer, and a manifest of their own."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.graph import STAGES
from pipeline.release.linking import Stored
from pipeline.sampling import digest, draw
from pipeline.text import views
from pipeline.text.chars import Chars
from pipeline.tokens.encoding import Encoder
from pipeline.tokens.indexed import KINDS, write_shard
from pipeline.tokens.vocabulary import FILES, SPLITS
from pipeline.workspace.layout import Workspace
from pipeline.workspace.mirror import pull
from pipeline.workspace.outputs import Output
from pipeline.workspace.storage import Files, Place, fingerprint
from pipeline.workspace.tables import row_groups

_encoder = lru_cache(maxsize=1)(Encoder)


@dataclass(frozen=True)
class Tokenizing:
    """How a release's corpus files become shards. Releases that have the same file and tokenizer share them."""

    workspace: Workspace
    tokenizer: str  # its fingerprint
    folder: Place  # which has its files
    files: Files
    settings: Mapping[str, Any]  # the section `tokenize`

    def output(self, part: str, corpus: Mapping[str, Any]) -> Output:
        """`corpus` is the manifest's entry for the part's corpus file."""
        batch, number = map(int, part.split("-"))
        name = fingerprint(STAGES["tokenize"].version, corpus["sha256"], self.tokenizer, self.settings)
        return Output(self.workspace.batch(batch) / "tokenize", number, name)

    def write(self, corpus: Place, output: Output) -> None:
        encoder = _encoder(pull(self.folder, {name: self.files[name] for name in FILES}))

        def texts(split: str) -> Iterator[Chars]:
            for table in row_groups(corpus, ["text"]):
                held_out = is_held_out(digests_of(table), self.settings)
                yield Chars.of(table["text"].filter(held_out == (split == "validation")), views.verbatim())

        counts = {s: write_shard(texts(s), encoder, {k: output.file(f"{s}.{k}") for k in KINDS}) for s in SPLITS}
        output.commit([f"{split}.{kind}" for split in SPLITS for kind in KINDS], counts=counts)


def digests_of(table: pa.Table) -> np.ndarray:
    return np.array([digest(text) for text in table["text"].to_pylist()], np.uint64)


def is_held_out(digests: np.ndarray, settings: Mapping[str, Any]) -> np.ndarray:
    return draw(digests, "validation", settings["seed"]) < settings["validation_share"]


def files_of(part: str, output: Output) -> Stored:
    manifest = output.required_manifest()
    files: Stored = {}
    for split, counts in manifest["counts"].items():
        if counts["documents"]:  # Megatron cannot open an empty shard
            for kind in KINDS:
                path, facts = output.file(f"{split}.{kind}"), counts if kind == "bin" else {}
                files[f"{split}-{part}.{kind}"] = (path, manifest["files"][path.name] | facts)
    return files


def manifest_of(files: Files, tokenizer: str, vocabulary_size: int) -> dict[str, Any]:
    splits = {}
    for split in SPLITS:
        own = {
            n.removesuffix(".bin"): e for n, e in sorted(files.items()) if n.startswith(split) and n.endswith(".bin")
        }
        totals = {what: sum(entry[what] for entry in own.values()) for what in ("documents", "tokens")}
        splits[split] = totals | {"shards": list(own)}
    return {"tokenizer": tokenizer, "vocabulary_size": vocabulary_size, **splits, "files": files}
