"""Fits the classifier, flipping the labels that it confidently gets wrong out of fold, in both directions.

Starting with all crawl text negative teaches it to tell the reference from the web, and it then drops most good
pages. So the crawl starts unlabelled, and the first negatives are pages known to be junk.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression

from pipeline.quality.classifier import Classifier
from pipeline.quality.examples import hosts, teaser_lists
from pipeline.quality.features import FEATURES, count
from pipeline.sampling import digest
from pipeline.settings import sections

UNLABELLED, NEGATIVE, POSITIVE = -1, 0, 1
FOLDS = 5
_SETTLED_SHARE = 0.005


@dataclass(frozen=True)
class Examples:
    texts: list[str]
    label: int
    fixed: bool = False
    groups: list[str] | None = None  # texts of one group share a fold


@dataclass(frozen=True)
class Result:
    classifier: Classifier
    labels: np.ndarray  # the final ones, in the order of the examples
    rounds: list[dict[str, Any]]


def fit_classifier(
    prose: pa.Table, crawl: pa.Table, junk: pa.Table, settings: sections.Classifier, folder: Path
) -> dict[str, Any]:
    """Fit on samples of the reference, of the crawl and of the pages that rules found to be junk, and store it."""
    trusted = prose["text"].to_pylist()
    sets = {
        "reference": Examples(trusted, POSITIVE),
        "crawl": Examples(crawl["text"].to_pylist(), UNLABELLED, groups=hosts(crawl)),
        "junk": Examples(junk["text"].to_pylist(), NEGATIVE, groups=hosts(junk)),
        "made_up": Examples(teaser_lists(trusted, len(trusted) // 4 + FOLDS), NEGATIVE, fixed=True),
    }
    result = self_train(list(sets.values()), settings)
    result.classifier.save(folder)
    return {"examples": {name: len(examples.texts) for name, examples in sets.items()}, "rounds": result.rounds}


def self_train(sets: list[Examples], settings: sections.Classifier) -> Result:
    texts = [text for examples in sets for text in examples.texts]
    sizes = [len(examples.texts) for examples in sets]
    labels = np.repeat([examples.label for examples in sets], sizes)
    free = ~np.repeat([examples.fixed for examples in sets], sizes)
    folds = np.array([digest(group) % FOLDS for examples in sets for group in examples.groups or examples.texts])

    tfidf = TfidfTransformer(sublinear_tf=True)
    features = tfidf.fit_transform(csr_matrix(count(texts), (len(texts), FEATURES), dtype=np.float64))

    rounds = []
    for _ in range(settings.rounds):
        chance = np.full(len(texts), 0.5)
        for fold in np.unique(folds):
            others = np.where(folds == fold, UNLABELLED, labels)
            if POSITIVE in others and NEGATIVE in others:
                chance[folds == fold] = _fit(features, others).predict_proba(features[folds == fold])[:, 1]
        up = free & (chance > settings.flip_up) & (labels != POSITIVE)
        down = free & (chance < settings.flip_down) & (labels != NEGATIVE)
        flipped = np.select([up, down], [POSITIVE, NEGATIVE], labels)
        if POSITIVE not in flipped or NEGATIVE not in flipped:
            break
        rounds.append(
            {
                "unlabelled_to_positive": int((up & (labels == UNLABELLED)).sum()),
                "unlabelled_to_negative": int((down & (labels == UNLABELLED)).sum()),
                "negative_to_positive": int((up & (labels == NEGATIVE)).sum()),
                "positive_to_negative": int((down & (labels == POSITIVE)).sum()),
            }
        )
        labels = flipped
        if (up | down).mean() < _SETTLED_SHARE:
            break
    model = _fit(features, labels)
    return Result(Classifier(tfidf.idf_, model.coef_[0], float(model.intercept_[0])), labels, rounds)


def _fit(features: csr_matrix, labels: np.ndarray) -> LogisticRegression:
    model = LogisticRegression(C=10, class_weight="balanced", solver="liblinear", dual=True, random_state=0)
    return model.fit(features[labels != UNLABELLED], labels[labels != UNLABELLED])
