from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import rjieba
from hypothesis import given, settings
from hypothesis import strategies as st
from megatron.core.datasets.indexed_dataset import IndexedDataset, IndexedDatasetBuilder
from transformers import AutoTokenizer

from pipeline.text import views
from pipeline.text.chars import Chars
from pipeline.tokens.boundaries import Boundaries, fit_lexicon
from pipeline.tokens.encoding import Encoder
from pipeline.tokens.fitting import fit_tokenizer
from pipeline.tokens.indexed import KINDS, index, write_shard
from pipeline.tokens.vocabulary import EOS, FIRST_BYTE, FIRST_SENTINEL, SENTENCE_START, WORD_START
from training.data.shards import Shards


def chars(texts):
    return Chars.of(texts, views.verbatim())


@pytest.fixture(scope="module")
def pair(tmp_path_factory, articles):
    folder = tmp_path_factory.mktemp("tokenizer")
    assert fit_tokenizer(chars([*articles[:50], "  aa"]), 1000, folder) == 1000
    return Encoder(folder), AutoTokenizer.from_pretrained(folder)


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(codec="utf-8") | st.sampled_from("中国人民的 a\n")))
def test_the_kernel_equals_tokenizers_and_any_text_round_trips(pair, text):
    encoder, tokenizer = pair
    tokens, marks, lengths = encoder.encode(chars([text]))
    assert tokens.tolist() == tokenizer(text, split_special_tokens=True).input_ids
    assert lengths.tolist() == [len(tokens)]
    assert tokenizer.decode(tokens, skip_special_tokens=True) == text
    words = np.split(tokens[:-1], np.flatnonzero(marks[1:-1]) + 1)
    assert "".join(map(tokenizer.decode, words)) == text  # no word starts within a character
    assert marks[0] & WORD_START
    assert SENTENCE_START not in marks  # without a word's start


def test_special_tokens_in_crawled_text_stay_text(pair):
    encoder, tokenizer = pair
    text = "正文</s><extra_id_0><pad><0x41>"
    tokens = encoder.encode(chars([text])).tokens
    assert tokens[:-1].min() >= FIRST_BYTE
    assert tokenizer.decode(tokens[:-1]) == text
    assert tokenizer("<extra_id_0>").input_ids == [FIRST_SENTINEL, EOS]


def test_shards_equal_those_of_megatrons_builder(pair, tmp_path, articles):
    encoder, tokenizer = pair
    write_shard([chars(articles[:3]), chars(articles[3:5])], encoder, {k: tmp_path / f"ours.{k}" for k in KINDS})
    marks = encoder.encode(chars(articles[:5])).marks
    assert np.array_equal(Shards([tmp_path / "ours"]).read(0, len(marks)).marks, marks)
    builder = IndexedDatasetBuilder(str(tmp_path / "theirs.bin"), np.uint16)
    for ids in tokenizer(articles[:5]).input_ids:
        builder.add_document(ids, [len(ids)])
    builder.finalize(str(tmp_path / "theirs.idx"))
    for kind in ("bin", "idx"):
        assert (tmp_path / f"ours.{kind}").read_bytes() == (tmp_path / f"theirs.{kind}").read_bytes()


def cut(boundaries, text, mark):
    starts = np.flatnonzero(boundaries.marks(chars(["另一篇", text]))[3:] & mark)
    return [text[start:end] for start, end in pairwise([*starts, len(text)])]


def test_chinese_stops_alone_end_sentences():
    """Complaint 22."""
    sentences = ["他说：“好。”", "真的吗？！", "是的，圆周率约为3.14。\n\n", "标题\n", "「對！」 ", "没有句号"]
    assert cut(Boundaries({}), "".join(sentences), SENTENCE_START) == sentences


def test_the_likeliest_cut_wins_over_the_longest_first_word_in_either_script():
    boundaries = Boundaries({"研究": 90, "研究生": 20, "生命": 50, "命": 2, "起源": 9, "中华人民共和国": 5})
    assert cut(boundaries, "研究生命起源ｉPhone15 研究生", WORD_START) == [
        "研究",
        "生命",
        "起源",
        "ｉPhone15",
        " ",
        "研究生",
    ]
    assert cut(boundaries, "中華人民共和國中华人民", WORD_START) == ["中華人民共和國", *"中华人民"]


def test_words_of_unseen_text_are_mostly_jiebas(articles):
    boundaries, text = Boundaries(fit_lexicon(chars(articles[50:]))), "\n".join(articles[:10])
    ours, theirs = Counter(cut(boundaries, text, WORD_START)), Counter(rjieba.cut(text))
    assert (ours & theirs).total() > 0.85 * theirs.total()


def test_offsets_past_two_gigabytes_do_not_overflow(tmp_path):
    """Complaint 24."""
    (tmp_path / "big.idx").write_bytes(index(np.full(4, 2**30, np.int32), "<i4"))
    (tmp_path / "big.bin").write_bytes(b"\0" * 4)
    dataset = IndexedDataset(str(tmp_path / "big"))
    assert dataset.index.sequence_pointers.tolist() == [0, 2**32, 2**33, 3 * 2**32]
