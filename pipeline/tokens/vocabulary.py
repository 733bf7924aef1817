"""The vocabulary and its files. The tokenizer gives characters, and spells any other in bytes, so all text round-trips.

Ids: the three special tokens, the sentinels, the 256 bytes, characters, then words. Only training joins characters into
words, and the tokenizer decodes them.
"""

from pathlib import Path

from tokenizers import Tokenizer, decoders, models, processors

from pipeline.workspace.storage import write_json

PAD, EOS, UNK = range(3)
FIRST_SENTINEL, SENTINELS = 3, 128
FIRST_BYTE = FIRST_SENTINEL + SENTINELS
FIRST_CHARACTER = FIRST_BYTE + 256

# A token's marks. In a shard's .marks file each token has these two bits, the first token in a byte's lowest.
WORD_START, SENTENCE_START = 1, 2

SPLITS = ("train", "validation")
LEXICON = "lexicon.json"
FILES = ("tokenizer.json", "tokenizer_config.json", LEXICON)

_SPECIAL = ["<pad>", "</s>", "<unk>", *(f"<extra_id_{i}>" for i in range(SENTINELS))]
_MASKED_SPECIAL = ["[PAD]", "[SEP]", "[UNK]", "[CLS]", "[MASK]", *(f"[unused{i}]" for i in range(SENTINELS - 2))]
_TEMPLATES = {
    "closed": ("$A </s>", "$A </s> $B </s>"),  # T5
    "opened": ("</s> $A", "</s> $A </s> $B"),  # GPT
    "masked": ("[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1"),  # BERT
}


def write_tokenizer(pieces: list[str], folder: Path, manner: str = "closed") -> int:
    """`pieces` are the characters and words, and `manner` one of `_TEMPLATES`. Returns the size of the vocabulary."""
    special = _MASKED_SPECIAL if manner == "masked" else _SPECIAL
    tokens = [*special, *(f"<0x{byte:02X}>" for byte in range(256)), *pieces]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], unk_token=special[UNK], byte_fallback=True))
    tokenizer.add_special_tokens(special)
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    added = [(token, index) for index, token in enumerate(special) if token in _TEMPLATES[manner][0]]
    tokenizer.post_processor = processors.TemplateProcessing(*_TEMPLATES[manner], added)
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "pad_token": special[PAD],
        "unk_token": special[UNK],
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", "attention_mask"],
    }
    if manner == "masked":
        config |= {f"{name}_token": f"[{name.upper()}]" for name in ("cls", "sep", "mask")}
        config["model_input_names"] = ["input_ids", "token_type_ids", "attention_mask"]
    else:
        config["eos_token"] = special[EOS]
    write_json(folder / "tokenizer_config.json", config)
    return len(tokens)


def read_pieces(folder: Path, words: bool = True) -> list[str]:
    """The characters and words, of which the first has the id `FIRST_CHARACTER`."""
    vocabulary = Tokenizer.from_file(str(folder / "tokenizer.json")).get_vocab()
    pieces = sorted(vocabulary, key=vocabulary.__getitem__)[FIRST_CHARACTER:]
    return [piece for piece in pieces if words or len(piece) == 1]
