import json
import random
import re

import numpy as np
import pyarrow as pa
import pytest
from opencc import OpenCC
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from benchmarks.junk import written
from pipeline.demo.texts import reviews
from pipeline.quality import classifier, examples
from pipeline.quality.features import FEATURES, count
from pipeline.quality.fitting import starting_sets
from pipeline.quality.measure import measure
from pipeline.quality.self_training import NEGATIVE, POSITIVE, UNLABELLED, Examples, self_train
from pipeline.settings import sections
from pipeline.text import views
from pipeline.text.chars import Chars
from tests.command import corpus, manifest, wenmai, write_jsonl


def hashing(longest):
    options = {"n_features": FEATURES, "alternate_sign": False, "norm": None}
    return HashingVectorizer(analyzer="char", ngram_range=(1, longest), **options)


def folded(texts):
    return Chars.of(texts, views.folded())


@pytest.fixture(scope="module")
def scores(articles):
    """Of a classifier that is fitted on news alone."""
    nothing, settings = examples.SCHEMA.empty_table(), sections.Classifier(rounds=0)
    sets = starting_sets(pa.table({"text": articles[100:]}), nothing, nothing, {}, settings)
    model = self_train(list(sets.values()), settings)[0]
    return lambda texts: measure(pa.table({"text": texts}), model)


@pytest.mark.parametrize("longest", [2, 3, 5])
def test_counts_equal_scikit_learn(articles, longest):
    texts = folded([*articles[:20], "", "a", "aé中𠮷𠮷中éa😀abcd😀😀😀éé"])
    ours = csr_matrix(count(texts, longest), (len(texts.lengths), FEATURES))
    assert (ours != hashing(longest).transform(texts.strings())).nnz == 0


def test_a_stored_classifier_scores_as_scikit_learn_does(tmp_path, articles):
    texts, unseen = (
        folded(articles[:30] + reviews()[:30]),
        folded([*articles[30:40], *reviews()[30:40], "", "好的" * 999]),
    )
    tfidf, model = TfidfTransformer(sublinear_tf=True), LogisticRegression()
    theirs = make_pipeline(hashing(3), tfidf, model).fit(list(texts.strings()), [1] * 30 + [0] * 30)
    classifier.Classifier.of(tfidf.idf_, model.coef_[0], model.intercept_[0], 3).save(tmp_path)
    assert classifier.load(tmp_path).probability(unseen) == pytest.approx(theirs.predict_proba(unseen.strings())[:, 1])


def test_planted_wrong_labels_flip_both_ways_unless_they_are_fixed(articles):
    good, bad = articles, [text for text in reviews() if len(text) > 150]
    sets = [
        (Examples(good[:300], POSITIVE), POSITIVE),
        (Examples(bad[:300], NEGATIVE), NEGATIVE),
        (Examples(bad[300:315], POSITIVE), NEGATIVE),
        (Examples(good[300:315], NEGATIVE), POSITIVE),
        (Examples(good[315:330], UNLABELLED), POSITIVE),
        (Examples(good[330:335], NEGATIVE, fixed=True), NEGATIVE),
    ]
    _, rounds = self_train([examples for examples, _ in sets], sections.Classifier(flip_up=0.7))
    ends = np.cumsum([len(examples.texts) for examples, _ in sets])
    for labels, (given, expected) in zip(np.split(rounds[-1].after, ends[:-1]), sets, strict=True):
        # A third of the unlabelled ones lie near the threshold.
        assert (labels == expected).mean() >= (0.6 if given.label == UNLABELLED else 0.7)
    assert len(rounds) < sections.Classifier().rounds


def test_it_learns_quality_and_not_length_script_or_layout(scores, articles):
    unseen, least = articles[:100], sections.Quality().threshold
    quality = scores(unseen)["quality"]
    assert (quality >= least).mean() > 0.95
    assert (scores([text[:150] for text in unseen])["quality"] >= least).mean() > 0.9
    assert scores([*map(OpenCC("s2t").convert, unseen)])["quality"] == pytest.approx(quality, abs=0.02)
    assert (scores([text.replace("。", "。\n  ") for text in unseen])["quality"] == quality).all()
    junk = scores(written()["advertising"] + written()["stuffing"])["quality"]
    assert (junk[:, None] < quality).mean() > 0.95


def test_stitched_text_lacks_cohesion_and_stuffed_text_has_a_keyword(scores, articles):
    rng, limits = random.Random(0), sections.Quality()
    real = scores(articles[:100])
    assert (real["cohesion"] < limits.min_cohesion).mean() < 0.03
    assert (real["keyword"] > limits.max_keyword).mean() < 0.03
    stitched = ["\n".join(text.replace("\n", "")[100:200] for text in rng.sample(articles, 7)) for _ in range(100)]
    assert (scores(stitched)["cohesion"] < limits.min_cohesion).mean() > 0.7
    stuffed = [re.sub("[，。]", "，搬家公司", text) for text in articles[:20]]
    assert (scores(stuffed)["keyword"] > limits.max_keyword).mean() > 0.8
    # Each text by itself, and too short to tell.
    assert np.array_equal(scores([articles[0]] * 2)["cohesion"], real["cohesion"][[0, 0]], equal_nan=True)
    assert np.isnan(scores(["", "短", articles[0][:150]])["cohesion"]).all()


def test_the_users_labels_count_and_an_edit_fits_again(workspace, tmp_path):
    records = wenmai("docs", workspace, "--all").records
    liked = [r for r in records if r["reason"] == "low_quality" and "/advertising/" in r["url"]][:2]
    disliked = [r for r in records if r["kept"] and "/reviews/" in r["url"]]
    (tmp_path / "good.jsonl").write_text("".join(json.dumps(record) + "\n" for record in liked))
    bad = write_jsonl(tmp_path / "bad.jsonl", [record["text"] for record in disliked[:1]])
    corpus(
        workspace,
        "--until",
        "release",
        "--set",
        f"classifier.good={tmp_path / 'good.jsonl'}",
        "--set",
        f"classifier.bad={bad}",
    )
    write_jsonl(bad, [record["text"] for record in disliked[:12]])
    corpus(workspace, "--until", "release")
    assert manifest(workspace, 3)["fits"]["classifier"]["examples"].items() >= {"your_good": 2, "your_bad": 12}.items()
    now = {r["id"]: r["scores"].get("quality") for r in wenmai("docs", workspace, "--all").records}
    assert min(now[r["id"]] for r in liked) > sections.Quality().threshold > max(now[r["id"]] for r in disliked[:12])
    assert np.mean([r["scores"]["quality"] - now[r["id"]] for r in disliked[12:]]) > 0.1


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "cannot be read"),
        ("", "holds no text"),
        ('{"text": "好"}\n{"text', "cannot be read"),
        ('{"text": "同"}', "both"),
    ],
)
def test_faulty_labels_are_refused_before_any_work(demo, tmp_path, content, words):
    good, bad = write_jsonl(tmp_path / "good.jsonl", ["同"]), tmp_path / "bad.jsonl"
    if content is not None:
        bad.write_text(content)
    result = wenmai("corpus", "--out", demo, "--set", f"classifier.good={good}", "--set", f"classifier.bad={bad}")
    assert (result.status, words in result.err, "fetch" in result.err) == (2, True, False)


def test_the_wenjin_preset_is_the_literal_method(workspace):
    corpus(workspace, "--until", "release", "--set", "preset=wenjin")
    release, records = manifest(workspace, 2), wenmai("docs", workspace, "--all").records
    chances = [record["scores"]["keep_chance"] for record in records if "gpt_perplexity" in record["scores"]]
    assert [chances.count(chance) / len(chances) for chance in (1, 0.6, 0.1)] == pytest.approx(
        [0.3, 0.3, 0.4], abs=0.05
    )
    assert set(release["fits"]["classifier"]["examples"]) == {"reference", "crawl"}
    assert release["counts"]["kept"] < manifest(workspace, 1)["counts"]["kept"] / 2
