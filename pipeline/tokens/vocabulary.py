"""A tokenizer of single characters. Any other character is spelled in bytes, so every text round-trips.

Ids: the three special tokens, the sentinels, the 256 bytes, then characters from most to least frequent.
"""

from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, decoders, models, processors

from pipeline.workspace.storage import write_json

PAD, EOS, UNK = range(3)
FIRST_SENTINEL, SENTINELS = 3, 128
FIRST_BYTE = FIRST_SENTINEL + SENTINELS
FIRST_CHARACTER = FIRST_BYTE + 256

FILES = ("tokenizer.json", "tokenizer_config.json")
_FEWEST_USES = 2


def write_tokenizer(codes: np.ndarray, size: int, folder: Path) -> int:
    """Fit on a sample's code points. Returns the size of the vocabulary, which is at most `size`."""
    counts = np.bincount(codes)
    frequent = np.argsort(-counts, kind="stable")[: min(size - FIRST_CHARACTER, (counts >= _FEWEST_USES).sum())]
    special = ["<pad>", "</s>", "<unk>", *(f"<extra_id_{i}>" for i in range(SENTINELS))]
    tokens = [*special, *(f"<0x{byte:02X}>" for byte in range(256)), *map(chr, frequent)]

    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], unk_token="<unk>", byte_fallback=True))
    tokenizer.add_special_tokens(special)
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", "$A </s> $B </s>", [("</s>", EOS)])
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "pad_token": "<pad>",
        "eos_token": "</s>",
        "unk_token": "<unk>",
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", "attention_mask"],
    }
    write_json(folder / "tokenizer_config.json", config)
    return len(tokens)


def read_vocabulary(folder: Path) -> dict[str, int]:
    return Tokenizer.from_file(str(folder / "tokenizer.json")).get_vocab()
