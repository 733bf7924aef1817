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

LEXICON = "lexicon.json"
FILES = ("tokenizer.json", "tokenizer_config.json", LEXICON)

_SPECIAL = ["<pad>", "</s>", "<unk>", *(f"<extra_id_{i}>" for i in range(SENTINELS))]


def write_tokenizer(pieces: list[str], folder: Path, for_prompts: bool = False) -> int:
    """`pieces` are the characters and words. Returns the size of the vocabulary.

    `</s>` closes a text or, for a model that continues prompts, opens it.
    """
    tokens = [*_SPECIAL, *(f"<0x{byte:02X}>" for byte in range(256)), *pieces]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], unk_token="<unk>", byte_fallback=True))
    tokenizer.add_special_tokens(_SPECIAL)
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    templates = ("</s> $A", "</s> $A </s> $B") if for_prompts else ("$A </s>", "$A </s> $B </s>")
    tokenizer.post_processor = processors.TemplateProcessing(*templates, [("</s>", EOS)])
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


def read_pieces(folder: Path, words: bool = True) -> list[str]:
    """The characters and words, of which the first has the id `FIRST_CHARACTER`."""
    vocabulary = Tokenizer.from_file(str(folder / "tokenizer.json")).get_vocab()
    pieces = sorted(vocabulary, key=vocabulary.__getitem__)[FIRST_CHARACTER:]
    return [piece for piece in pieces if words or len(piece) == 1]
