"""Every label is worked out again here, from the documents."""

import re
from collections import Counter

import numpy as np
import pytest

from pipeline.annotate.tags import POS
from tests.encoders.conftest import CONNECTIVES, DIALOGUES, ENTITIES, LEXICON, PHRASE, TEXTS, TITLES
from training.encoders.data.passage import Passage
from training.encoders.hiding import choose, units_of
from training.encoders.objectives.reordering import ORDERS

DOCUMENTS = TEXTS["train"]


def parts_of(example):
    spans = (example.spans[example.is_text & (example.parts == part)] for part in range(example.parts[-1] + 1))
    return [example.text[own[0, 0] : own[-1, 1]] if len(own) else "" for own in spans]


def holders(text):
    return {document for document in DOCUMENTS if text in document}


def hidden_in(example, pattern):
    """For each match that lies within one part, which of its tokens are hidden."""
    for match in re.finditer(pattern, example.text):
        own = example.is_text & (example.spans[:, 0] >= match.start()) & (example.spans[:, 1] <= match.end())
        if len(set(example.parts[own])) == 1:
            yield set(example.masked[own].tolist())


def test_shards_give_back_their_text_and_every_part_of_it_comes_up(examples_of):
    examples, corpus = examples_of("bert", "text", 1200)
    assert all(holders(example.text) and len(example.tokens) <= 48 for example in examples)
    assert len({document for example in examples for document in holders(example.text)}) > 0.95 * len(DOCUMENTS)
    assert any(ord(example.text[-1]) > 0xFFFF for example in examples)
    for example in examples:
        assert [example.original[0], example.original[-1]] == [corpus.vocabulary.cls, corpus.vocabulary.sep]
        assert example.original[1:-1].tolist() == corpus.vocabulary.ids(example.text)[:46]


def test_the_density_and_the_shares_of_masked_random_and_kept(examples_of):
    examples, corpus = examples_of("bert", "text", 1200)
    tokens, original, masked = (
        np.concatenate([getattr(e, n) for e in examples]) for n in ("tokens", "original", "masked")
    )
    assert masked.sum() / sum(e.is_text.sum() for e in examples) == pytest.approx(0.3, abs=0.02)
    assert (tokens == original)[~masked].all()
    assert (tokens == corpus.vocabulary.mask)[masked].mean() == pytest.approx(0.8, abs=0.02)
    assert (tokens == original)[masked].mean() == pytest.approx(0.1, abs=0.02)
    assert not any(example.masked[~example.is_text].any() for example in examples)


def test_ngrams_have_one_to_four_words(examples_of):
    examples, rng = examples_of("lert", "text")[0], np.random.default_rng(0)
    sizes = Counter(n for e in examples for n in np.bincount(units_of(e, "ngrams", rng)[e.starts_word])[1:5].tolist())
    assert [sizes[n] / sizes.total() for n in (1, 2, 3, 4)] == pytest.approx([0.4, 0.3, 0.2, 0.1], abs=0.05)


def test_the_cap_on_predictions_drops_whole_units():
    units = np.arange(300) // 4
    chosen = choose(units, np.ones(300, bool), 0.9, 75, np.random.default_rng(0))
    assert chosen.sum() == 72
    assert set(np.bincount(units[chosen])) == {0, 4}


@pytest.mark.parametrize(("name", "task"), [("ernie1", "text"), ("ernie2", "text"), ("ernie3", "reordering")])
def test_no_word_phrase_or_entity_is_partly_selected(examples_of, name, task):
    pattern = "|".join([PHRASE, *ENTITIES, *sorted(LEXICON, key=len, reverse=True)])
    found = Counter(frozenset(own) for example in examples_of(name, task)[0] for own in hidden_in(example, pattern))
    assert found.keys() == {frozenset([True]), frozenset([False])}


def test_word_masking_splits_an_entity_and_a_lexicon_makes_a_new_one(examples_of, batches_of, tmp_path):
    assert {True, False} in [own for e in examples_of("lert", "text")[0] for own in hidden_in(e, "北京大学")]
    (tmp_path / "names.txt").write_text("\ufeff老师学生\t12\r。我们 3 n\r", "utf-8")
    data = batches_of("ernie2", lexicons=[str(tmp_path)])
    assert {True, False} in [own for e in examples_of("ernie2", "text")[0] for own in hidden_in(e, "。我们")]
    found = [own for number in range(600) for own in hidden_in(data.example(0, number), "老师学生|。我们")]
    assert {True} in found
    assert {True, False} not in found


def test_text_that_looks_like_a_special_token_stays_text(examples_of):
    corpus = examples_of("bert", "text", 1200)[1]
    tokens = corpus.example(Passage.of("[MASK][SEP][CLS]")).tokens[1:-1]
    assert len(tokens) == 16
    assert np.isin(tokens, corpus.vocabulary.ordinary).all()


def test_lert_labels_only_masked_tokens_with_their_words_tags(examples_of):
    places = Counter()
    for example in examples_of("lert", "text")[0]:
        for name in ("pos", "entity", "relation"):
            assert example.labels[name].at.tolist() == np.flatnonzero(example.masked).tolist()
        assert (example.labels["pos"].values == example.tags[example.masked, POS] - 1).all()
        for at, label in zip(*example.labels["entity"], strict=True):
            places[example.text[example.spans[at, 0]], label] += 1
    single, beginning, end, inside = 1, 2, 3, 4
    for character, label in {
        "沪": single,
        "北": beginning,
        "京": inside,
        "王": beginning,
        "小": inside,
        "的": 0,
    }.items():
        assert places[character, label] > 0.8 * sum(n for (own, _), n in places.items() if own == character)
    assert places["明", end] > 0


def test_the_lip_weights(batches_of):
    _, *heads = batches_of("lert").tasks[0]
    assert [head.weight_at(1000, 6000) for head in heads] == pytest.approx([1, 1 / 2, 1 / 3])
    assert [head.weight_at(step, 6000) for step in (0, 3000, 5999) for head in heads] == [0] * 3 + [1] * 6


def test_where_only_a_share_is_annotated_the_rest_is_still_trained_on(batches_of):
    data = batches_of("lert", share=1 / 16)
    labelled = ["pos" in data.example(0, number).labels for number in range(64)]
    assert sum(labelled) == 32


def test_clower_hides_the_same_words_in_both_views_and_contrasts_a_word_with_its_characters(examples_of):
    examples, corpus = examples_of("clower", "text")
    words, joined = {index: word for word, index in corpus.vocabulary.words.items()}, 0
    for example in examples:
        sizes = np.diff(example.in_words.answer, append=len(example.tokens))
        assert (np.repeat(example.in_words.masked, sizes) == example.masked).all()
        at, values = example.labels.get("word_contrast", ([], []))
        assert len(at) <= 20
        for start, (size, there, token) in zip(at, values, strict=True):
            spelled = corpus.vocabulary.ids(words[token]) if token in words else [token]
            assert (example.tokens[start : start + size].tolist(), example.in_words.tokens[there]) == (spelled, token)
            joined += token in words
    assert joined > len(examples)


@pytest.mark.parametrize(("name", "task", "kinds"), [("ernie2", "distance", (0, 1, 2)), ("ernie1", "text", (0, 2))])
def test_distance(examples_of, name, task, kinds):
    examples = [example for example in examples_of(name, task)[0] if min(map(len, parts_of(example))) > 11]
    for example in examples:
        first, second = parts_of(example)
        assert kinds[example.answer] == (0 if holders(first + second) else 1 if holders(first) & holders(second) else 2)
    assert min(Counter(example.answer for example in examples).values()) > 40


def test_reordering_has_nine_classes_which_restore_the_text(examples_of):
    examples = examples_of("ernie2", "reordering")[0]
    assert {example.answer for example in examples} == set(range(9))
    for example in (example for example in examples if ord(max(example.text)) < 0xFFFF):  # bytes may not fit
        assert holders("".join(part for _, part in sorted(zip(ORDERS[example.answer], parts_of(example), strict=True))))


def test_discourse_deletes_the_connective_that_gives_its_label(examples_of):
    examples = examples_of("ernie2", "discourse")[0]
    assert Counter(example.answer for example in examples)[None] < 10
    for example in (example for example in examples if example.answer is not None):
        first, second = parts_of(example)
        assert holders(first + CONNECTIVES[example.answer] + second)


def test_relevance(examples_of):
    def shared(example):
        title, text = parts_of(example)
        return max(sum(title[i : i + 2] in own for i in range(len(title) - 1)) for own in holders(text))

    examples = examples_of("ernie2", "relevance")[0]
    for example in examples:
        title, text = parts_of(example)
        assert any(own.startswith(text) and TITLES[own].startswith(title) for own in DOCUMENTS) == (example.answer == 0)
    found, unrelated = (np.mean([shared(e) for e in examples if e.answer == answer]) for answer in (1, 2))
    assert found > unrelated + 1


def test_capitalisation_and_token_document(examples_of):
    for example in examples_of("ernie2", "capitalisation")[0]:
        names = {at for name in re.finditer("|".join(ENTITIES), example.text) for at in range(*name.span())}
        at, labels = example.labels["capitalisation"]
        assert labels.tolist() == [start in names for start in example.spans[at, 0]]
    seen = Counter()
    for example in examples_of("ernie2", "token_document")[0]:
        (document,) = holders(example.text)
        at, labels = example.labels["token_document"]
        characters = [example.text[start] for start in example.spans[at, 0]]
        assert labels.tolist() == [document.count(one) > example.text.count(one) for one in characters]
        seen.update(labels.tolist())
    assert min(seen[0], seen[1]) > 500


def test_half_of_the_dialogues_have_a_turn_from_another_and_none_is_held_out(examples_of):
    examples = examples_of("ernie1", "dialogue")[0]
    real = [turns[start : start + 3] for turns in DIALOGUES for start in (0, 1)]
    assert [example.answer for example in examples] == [parts_of(example) not in real for example in examples]
    assert np.mean([example.answer for example in examples]) == pytest.approx(0.5, abs=0.08)
    assert not {turn for example in examples for turn in parts_of(example)} & {*DIALOGUES[0], *DIALOGUES[20]}
    assert all(example.masked.any() for example in examples)


def test_knowledge_text_hides_the_whole_relation_or_words_of_the_sentence(examples_of):
    examples = examples_of("ernie3", "knowledge")[0]
    hidden = Counter(tuple(set(example.parts[example.masked])) for example in examples)
    assert hidden.keys() == {(1,), (3,)}
    assert min(hidden.values()) > 120
    assert all({True, False} not in hidden_in(example, "喜欢") for example in examples)


def test_generation_predicts_the_next_token_and_an_end_only_where_there_is_one(examples_of):
    examples, corpus = examples_of("ernie3", "generation")
    assert max(len(example.tokens) for example in examples) == 96
    ends = Counter()
    for example in examples:
        at, labels = example.labels["generation"]
        assert (labels == example.tokens[at + 1]).all()
        ends[labels[-1] == corpus.vocabulary.sep, any(d.endswith(parts_of(example)[0]) for d in DOCUMENTS)] += 1
    assert ends[True, True] > 5
    assert not ends[True, False]
