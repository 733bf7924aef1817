"""A release's shards: a pair of files for each part and split, the tokenizer, and a manifest of their own."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from pipeline.graph import STAGES
from pipeline.release.corpus import kept_digest
from pipeline.sampling import draw
from pipeline.text import views
from pipeline.text.chars import Chars
from pipeline.tokens.encoding import Encoder
from pipeline.tokens.indexed import write_shard
from pipeline.tokens.vocabulary import FILES
from pipeline.workspace.models import Model
from pipeline.workspace.outputs import Output
from pipeline.workspace.parts import Part
from pipeline.workspace.storage import MANIFEST, clear, copy, fingerprint, share, write_json

SPLITS = ("train", "validation")

_encoder = lru_cache(maxsize=1)(Encoder)


def write_part(part: Part, tokenizer: Model) -> Output:
    """Tokenise the part's kept documents, unless an earlier release had just the same ones."""
    kept = part.verdicts("quality").kept
    text, settings = part.outputs["extract"], part.settings.tokenize
    name = fingerprint(
        STAGES["tokenize"].version, text.fingerprint, kept_digest(kept), tokenizer.fingerprint, settings.model_dump()
    )
    output = Output(text.folder.with_name("tokenize"), part.number, name)
    if not output.done():
        drawn = draw(text.read(["digest"])["digest"].to_numpy(), "validation", settings.seed)
        held_out = drawn < settings.validation_share
        counts = {}
        for split, rows in zip(SPLITS, (kept & ~held_out, kept & held_out), strict=True):
            texts = (Chars.of(table["text"], views.verbatim()) for _, table in part.documents(rows, ["text"]))
            files = output.file(f"{split}.bin"), output.file(f"{split}.idx")
            counts[split] = write_shard(texts, _encoder(tokenizer.folder), *files)
        output.commit([f"{split}.{kind}" for split in SPLITS for kind in ("bin", "idx")], counts=counts)
    return output


def assemble(folder: Path, written: Sequence[tuple[Part, Output]], tokenizer: Model) -> dict[str, Any]:
    clear(folder)
    for name in FILES:
        copy(tokenizer.folder / name, folder / name)
    splits: dict[str, Any] = {split: {"documents": 0, "tokens": 0, "shards": []} for split in SPLITS}
    files = {}
    for part, output in written:
        manifest = output.required_manifest()
        for split, counts in manifest["counts"].items():
            if counts["documents"]:  # Megatron cannot open an empty shard
                prefix = f"{split}-{part.name}"
                for kind in ("bin", "idx"):
                    share(output.file(f"{split}.{kind}"), folder / f"{prefix}.{kind}")
                    files[f"{prefix}.{kind}"] = manifest["files"][f"{split}.{kind}"]
                splits[split]["shards"].append(prefix)
                splits[split]["documents"] += counts["documents"]
                splits[split]["tokens"] += counts["tokens"]
    result = {
        "tokenizer": tokenizer.fingerprint,
        "vocabulary_size": tokenizer.summary["size"],
        **splits,
        "files": files,
    }
    write_json(folder / MANIFEST, result)
    return result
