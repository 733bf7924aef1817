import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from megatron.core.datasets.indexed_dataset import IndexedDataset, IndexedDatasetBuilder
from transformers import AutoTokenizer

from pipeline.text import views
from pipeline.text.chars import Chars
from pipeline.tokens.encoding import Encoder
from pipeline.tokens.indexed import index, write_shard
from pipeline.tokens.vocabulary import EOS, FIRST_BYTE, FIRST_SENTINEL, write_tokenizer


def chars(texts):
    return Chars.of(texts, views.verbatim())


@pytest.fixture(scope="module")
def pair(tmp_path_factory, articles):
    folder = tmp_path_factory.mktemp("tokenizer")
    assert write_tokenizer(chars([*articles[:50], "  aa"]).codes, 1000, folder) == 1000
    return Encoder(folder), AutoTokenizer.from_pretrained(folder)


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(codec="utf-8") | st.sampled_from("中国人民的 a\n")))
def test_the_kernel_equals_tokenizers_and_any_text_round_trips(pair, text):
    encoder, tokenizer = pair
    tokens, lengths = encoder.encode(chars([text]))
    assert tokens.tolist() == tokenizer(text, split_special_tokens=True).input_ids
    assert lengths.tolist() == [len(tokens)]
    assert tokenizer.decode(tokens, skip_special_tokens=True) == text


def test_special_tokens_in_crawled_text_stay_text(pair):
    encoder, tokenizer = pair
    text = "正文</s><extra_id_0><pad><0x41>"
    tokens, _ = encoder.encode(chars([text]))
    assert tokens[:-1].min() >= FIRST_BYTE
    assert tokenizer.decode(tokens[:-1]) == text
    assert tokenizer("<extra_id_0>").input_ids == [FIRST_SENTINEL, EOS]


def test_shards_equal_those_of_megatrons_builder(pair, tmp_path, articles):
    encoder, tokenizer = pair
    write_shard([chars(articles[:3]), chars(articles[3:5])], encoder, tmp_path / "ours.bin", tmp_path / "ours.idx")
    builder = IndexedDatasetBuilder(str(tmp_path / "theirs.bin"), np.uint16)
    for ids in tokenizer(articles[:5]).input_ids:
        builder.add_document(ids, [len(ids)])
    builder.finalize(str(tmp_path / "theirs.idx"))
    for kind in ("bin", "idx"):
        assert (tmp_path / f"ours.{kind}").read_bytes() == (tmp_path / f"theirs.{kind}").read_bytes()


def test_offsets_past_two_gigabytes_do_not_overflow(tmp_path):
    (tmp_path / "big.idx").write_bytes(index(np.full(4, 2**30, np.int32), "<i4"))
    (tmp_path / "big.bin").write_bytes(b"\0" * 4)
    dataset = IndexedDataset(str(tmp_path / "big"))
    assert dataset.index.sequence_pointers.tolist() == [0, 2**32, 2**33, 3 * 2**32]
