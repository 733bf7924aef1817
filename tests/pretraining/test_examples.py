from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.errors import WenmaiError
from pipeline.text import views
from pipeline.text.chars import Chars
from pipeline.tokens.encoding import Encoder
from pipeline.tokens.vocabulary import EOS, FIRST_BYTE, FIRST_CHARACTER, FIRST_SENTINEL, PAD, read_pieces
from tests.pretraining.conftest import recipe_of, sentences, shards_of
from training.data.examples import Data, Windows
from training.data.shards import Text, read_splits
from training.data.spelling import Translation
from training.objectives.causal import Causal
from training.objectives.span_corruption import SpanCorruption
from training.recipe import Corruption


def spans_of(piece):
    return [span[1:] for span in np.split(piece.labels[:-1], np.flatnonzero(piece.labels[:-1] < FIRST_BYTE))[1:]]


def restored(piece):
    spans = spans_of(piece)
    return [
        t for token in piece.encoder[:-1] for t in (spans[token - FIRST_SENTINEL] if token < FIRST_BYTE else [token])
    ]


def with_data(recipe, **changes):
    return recipe.model_copy(update={"data": recipe.data.model_copy(update=changes)})


@pytest.mark.parametrize("length", [16, 64, 512])
def test_input_and_target_give_back_the_text_at_every_density(length):
    objective = SpanCorruption(length, Corruption())
    text = np.arange(1000, 1000 + objective.window)
    densities, span_lengths = [], []
    for seed, place in enumerate(np.linspace(0, 1, 300)):
        (piece,), used = objective.example(text, place, np.random.default_rng(seed))
        assert (len(piece.encoder), (used, len(piece.labels))) == (length, objective.sizes(place))
        assert piece.decoder.tolist() == [PAD, *piece.labels[:-1]]
        assert piece.encoder[-1] == piece.labels[-1] == EOS
        assert restored(piece) == text[:used].tolist()
        span_lengths += map(len, spans_of(piece))
        densities.append(sum(map(len, spans_of(piece))) / used)
    assert (min(densities), max(densities)) == pytest.approx((0.15, 0.4), abs=0.04)
    assert np.mean(span_lengths) == pytest.approx(3, abs=0.2)
    assert min(span_lengths) >= 1


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 40), min_size=1, max_size=30), st.floats(0, 1), st.sampled_from([1, 3, 8]))
def test_each_packed_document_is_an_example_of_its_own(lengths, place, mean_span):
    documents = [[1000 * (number + 1) + at for at in range(length)] for number, length in enumerate(lengths)]
    tokens = np.array([token for document in documents for token in (*document, EOS)])
    pieces, used = SpanCorruption(64, Corruption(mean_span=mean_span)).example(tokens, place, np.random.default_rng(0))
    texts, wanted = list(map(restored, pieces)), [document for document in documents if len(document) > 1]
    assert texts[:-1] == wanted[: max(0, len(texts) - 1)]
    assert all(text == document[: len(text)] for text, document in zip(texts, wanted, strict=False))
    taken = sum(len(piece.encoder) for piece in pieces)
    assert taken <= 64
    assert taken > 61 or used == len(tokens)

    pieces, _ = Causal(len(tokens)).example(tokens, place, None)
    assert [piece.labels.tolist() for piece in pieces] == [[*document, EOS] for document in documents]
    assert [piece.decoder.tolist() for piece in pieces] == [[EOS, *document] for document in documents]


def test_shards_read_as_one_keep_every_token_and_boundary(shards):
    """Complaints 23 and 25."""
    tokens, marks, _ = Encoder(shards).encode(Chars.of(sentences(150, 0) + sentences(150, 1), views.verbatim()))
    train, _ = read_splits(shards)
    assert len(train) == len(tokens)
    for start, end in [(0, len(tokens)), *((at, at + 1001) for at in range(1, len(tokens) - 1001, 999))]:
        assert np.array_equal(train.read(start, end), (tokens[start:end], marks[start:end]))


def test_a_pass_visits_every_window_once(shards):
    train, _ = read_splits(shards)
    windows = Windows(range(len(train) // 200 * 200), 200, seed=0)
    first, second = (
        [train.read(at := windows.start(start + number), at + 200).tokens.tolist() for number in range(windows.count)]
        for start in (0, windows.count)
    )
    assert (
        sorted(first) == sorted(second) == sorted(train.read(0, windows.count * 200).tokens.reshape(-1, 200).tolist())
    )
    assert first != second


def test_half_of_the_examples_are_in_words_and_spell_the_same_text(shards):
    pieces, corpus = read_pieces(shards), "\n".join(sentences(150, 0) + sentences(150, 1))
    data, in_words = Data(recipe_of(), shards, []), 0
    for number in range(200):
        example = data.train[number]
        texts = [[pieces[token - FIRST_CHARACTER] for token in restored(piece)] for piece in example.pieces]
        assert all("".join(text) in corpus for text in texts)
        assert 0 <= example.used - sum(len("".join(text)) for text in texts) <= len(texts) + 4
        in_words += any("图书馆" in text or "计算机" in text or "我们" in text for text in texts)
    assert 80 < in_words < 120
    characters = FIRST_CHARACTER + len(read_pieces(shards, words=False))
    assert max(piece.labels.max() for n in range(9) for piece in data.held_out[n].pieces) < characters
    assert Data(with_data(recipe_of(), word_share=0), shards, []).vocabulary_size == characters < data.vocabulary_size


def test_text_of_another_tokenizer_is_read_as_this_one_would_store_it(shards, tmp_path):
    other = shards_of(tmp_path, [["龘龘éé我我😀😀"]], [])
    text = Chars.of(["我们龘é的😀\0鬱。a", "學校"], views.verbatim())
    (theirs, marks, _), (ours, _, _) = (Encoder(folder).encode(text) for folder in (other, shards))
    translated = Translation(read_pieces(other), read_pieces(shards))(Text(theirs.astype(np.int64), marks))
    assert theirs.tolist() != ours.tolist() == translated.tokens.tolist()
    assert translated.marks[translated.marks > 0].tolist() == marks[marks > 0].tolist()


def test_a_blend_gives_each_workspace_its_share_and_repeats_nothing_early(shards, tmp_path):
    rng = np.random.default_rng(0)
    others = {
        letters: shards_of(tmp_path / letters, [["".join(rng.choice(list(letters), 40_000))]], [[letters * 200]])
        for letters in ("ab", "yz")
    }
    recipe = with_data(recipe_of("gpt"), word_share=0, blend={"ab": 0.3, "yz": 0.1})
    examples = Data(recipe, shards, list(others.values())).train
    texts = [tuple(np.concatenate([piece.labels for piece in examples[n].pieces])) for n in range(200)]
    sources = Counter({ord("a"): "ab", ord("y"): "yz"}.get(min(set(t) - {EOS}) - FIRST_BYTE, "own") for t in texts)
    assert sources == pytest.approx({"own": 120, "ab": 60, "yz": 20}, abs=1)
    assert len(set(texts)) == len(texts)


def test_with_no_validation_document_the_end_of_the_training_text_is_held_out(tmp_path):
    data = Data(with_data(recipe_of("gpt"), word_share=0), shards_of(tmp_path, [sentences(200, 0)], []), [])
    seen, held_out = (
        [np.concatenate([piece.labels for piece in e[n].pieces]).tobytes() for n in range(len(e))]
        for e in (data.train, data.held_out)
    )
    assert held_out
    assert not any(row[:256] in b"".join(seen) for row in held_out)


def test_a_corpus_too_small_for_one_example_fails_at_once(tmp_path):
    """Complaint 22."""
    with pytest.raises(WenmaiError, match="too few for examples"):
        Data(recipe_of(), shards_of(tmp_path, [["只有一句话。"]], []), [])
