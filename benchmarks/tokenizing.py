"""Times text to shards beside Megatron-LM's way, and compares the stored word boundaries with jieba's.

    python -m benchmarks.tokenizing REFERENCE

The tokenizer is fitted on half of the documents, and everything is measured on the other half.
"""

import os
import sys
import tempfile
import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import rjieba

from benchmarks.made_up_text import real_texts
from benchmarks.timing import cpu_seconds
from pipeline.settings.sections import Tokenizer
from pipeline.text import views
from pipeline.text.chars import Chars
from pipeline.tokens.boundaries import Boundaries
from pipeline.tokens.encoding import Encoder
from pipeline.tokens.fitting import fit_tokenizer
from pipeline.tokens.indexed import KINDS, write_shard
from pipeline.tokens.vocabulary import LEXICON
from pipeline.workspace.storage import read_json

_ROWS = 500


def agreement(texts: list[str], boundaries: Boundaries) -> float:
    """F1 of whole words."""
    same = total = 0
    for text in texts:
        ours = [*np.flatnonzero(boundaries.marks(Chars.of([text], views.verbatim()))).tolist(), len(text)]
        theirs = {(start, end) for _, start, end in rjieba.tokenize(text)}
        same, total = same + len(theirs & set(pairwise(ours))), total + len(theirs) + len(ours) - 1
    return 2 * same / total


def main(reference: Path, folder: Path) -> None:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    with warnings.catch_warnings(action="ignore"):
        from megatron.core.datasets.indexed_dataset import IndexedDatasetBuilder
        from transformers import AutoTokenizer

    everything = real_texts(reference)
    fit_tokenizer(Chars.of(everything[::2], views.verbatim()), Tokenizer().size, folder)
    texts, encoder, tokenizer = everything[1::2], Encoder(folder), AutoTokenizer.from_pretrained(folder)
    column = pa.array(texts)

    def wenmai() -> None:
        groups = (Chars.of(column[at : at + _ROWS], views.verbatim()) for at in range(0, len(texts), _ROWS))
        write_shard(groups, encoder, {kind: folder / f"ours.{kind}" for kind in KINDS})

    def megatron() -> None:
        builder = IndexedDatasetBuilder(str(folder / "theirs.bin"), np.uint16)
        for text in texts:
            ids = tokenizer(text, split_special_tokens=True).input_ids
            builder.add_document(ids, [len(ids)])
        builder.finalize(str(folder / "theirs.idx"))

    ours, theirs, megabytes = cpu_seconds(wenmai), cpu_seconds(megatron), column.nbytes / 1e6
    assert (folder / "ours.bin").read_bytes() == (folder / "theirs.bin").read_bytes()
    print(f"{megabytes:.1f} MB, {len(tokenizer):,} tokens in the vocabulary. MB a CPU second:")
    print(f"Wenmai, with boundaries {megabytes / ours:.1f}; Megatron-LM's way, without {megabytes / theirs:.1f}")
    print(f"{theirs / ours:.1f} times")
    simplified = [text for text in texts[::5] if "們" not in text and "為" not in text]
    print(f"F1 of words against jieba: {agreement(simplified, Boundaries(read_json(folder / LEXICON))):.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
