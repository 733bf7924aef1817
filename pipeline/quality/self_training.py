"""Logistic regression on TF-IDF that flips the labels it confidently gets wrong out of fold, in both directions."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from pipeline.quality.classifier import Classifier
from pipeline.quality.features import FEATURES, count
from pipeline.sampling import digest
from pipeline.settings import sections
from pipeline.text import views
from pipeline.text.chars import Chars

UNLABELLED, NEGATIVE, POSITIVE = -1, 0, 1
FOLDS = 5
_SETTLED_SHARE = 0.005


@dataclass(frozen=True)
class Examples:
    texts: list[str]
    label: int
    fixed: bool = False
    groups: list[str] | None = None  # texts of one group share a fold
    weight: float = 1
    ids: list[str] | None = None  # of pages of the crawl


@dataclass(frozen=True)
class Round:
    """Arrays in the order of the examples."""

    before: np.ndarray
    after: np.ndarray
    chance: np.ndarray  # of being good, out of fold


@threadpool_limits.wrap(1)  # threads would sum in an order that depends on the machine
def self_train(sets: list[Examples], settings: sections.Classifier) -> tuple[Classifier, list[Round]]:
    texts = [text for examples in sets for text in examples.texts]
    sizes = [len(examples.texts) for examples in sets]
    labels = np.repeat([examples.label for examples in sets], sizes)
    weights = np.repeat([examples.weight for examples in sets], sizes)
    free = ~np.repeat([examples.fixed for examples in sets], sizes)
    folds = np.array([digest(group) % FOLDS for examples in sets for group in examples.groups or examples.texts])

    counts = count(Chars.of(texts, views.folded()), settings.longest_gram)
    tfidf = TfidfTransformer(sublinear_tf=True)
    features = tfidf.fit_transform(csr_matrix(counts, (len(texts), FEATURES), dtype=np.float64))

    def fit(labels: np.ndarray) -> LogisticRegression:
        known = labels != UNLABELLED
        model = LogisticRegression(alpha=0.1, class_weight="balanced", max_iter=1000)
        return model.fit(features[known], labels[known], weights[known])

    rounds = []
    for _ in range(settings.rounds):
        chance = np.full(len(texts), 0.5)
        for fold in np.unique(folds):
            others = np.where(folds == fold, UNLABELLED, labels)
            if POSITIVE in others and NEGATIVE in others:
                chance[folds == fold] = fit(others).predict_proba(features[folds == fold])[:, 1]
        up, down = free & (chance > settings.flip_up), free & (chance < settings.flip_down)
        flipped = np.select([up, down], [POSITIVE, NEGATIVE], labels)
        if POSITIVE not in flipped or NEGATIVE not in flipped:
            break
        rounds.append(Round(labels, flipped, chance))
        labels = flipped
        if (rounds[-1].before != labels).sum() < _SETTLED_SHARE * free.sum():
            break
    model = fit(labels)
    return Classifier.of(tfidf.idf_, model.coef_[0], model.intercept_[0], settings.longest_gram), rounds
