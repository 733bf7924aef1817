import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from pipeline.demo.texts import reviews
from pipeline.quality import classifier
from pipeline.quality.features import FEATURES, count
from pipeline.quality.self_training import NEGATIVE, POSITIVE, UNLABELLED, Examples, self_train
from pipeline.settings import sections
from pipeline.text import views
from pipeline.text.chars import Chars

HASHING = HashingVectorizer(analyzer="char", ngram_range=(1, 2), n_features=FEATURES, alternate_sign=False, norm=None)


def folded(texts):
    return list(Chars.of(texts, views.folded()).strings())


def test_counts_equal_scikit_learn(articles):
    texts = [*articles[:20], "", "a", "aé中𠮷𠮷中éa😀"]
    assert (csr_matrix(count(texts), (len(texts), FEATURES)) != HASHING.transform(folded(texts))).nnz == 0


def test_a_stored_classifier_scores_as_scikit_learn_does(tmp_path, articles):
    texts, unseen = articles[:30] + reviews()[:30], [*articles[30:40], *reviews()[30:40], ""]
    tfidf, model = TfidfTransformer(sublinear_tf=True), LogisticRegression(solver="liblinear")
    theirs = make_pipeline(HASHING, tfidf, model).fit(folded(texts), [1] * 30 + [0] * 30)
    classifier.Classifier(tfidf.idf_, model.coef_[0], model.intercept_[0]).save(tmp_path)
    assert classifier.load(tmp_path).probability(unseen) == pytest.approx(theirs.predict_proba(folded(unseen))[:, 1])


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
    result = self_train([examples for examples, _ in sets], sections.Classifier(flip_up=0.7, flip_down=0.3))
    ends = np.cumsum([len(examples.texts) for examples, _ in sets])
    for labels, (_, expected) in zip(np.split(result.labels, ends[:-1]), sets, strict=True):
        assert (labels == expected).mean() >= 0.7
    assert result.rounds[0]["negative_to_positive"] > 0
    assert result.rounds[0]["positive_to_negative"] > 0
