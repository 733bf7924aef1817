"""A folder of shards made from texts in memory, for a model that is not trained on a release."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipeline.text.chars import Chars
from pipeline.tokens.encoding import Encoder
from pipeline.tokens.indexed import KINDS, write_shard
from pipeline.workspace.storage import MANIFEST, write_json


def write_shards(folder: Path, splits: Mapping[str, list[Chars]]) -> None:
    """`folder` has a tokenizer already. Each item of `train` and of `validation` becomes a shard."""
    encoder = Encoder(folder)
    manifest: dict[str, Any] = {}
    for split, shards in splits.items():
        manifest[split] = {"shards": [f"{split}-{number}" for number in range(len(shards))]}
        for name, texts in zip(manifest[split]["shards"], shards, strict=True):
            write_shard([texts], encoder, {kind: folder / f"{name}.{kind}" for kind in KINDS})
    write_json(folder / MANIFEST, manifest)
