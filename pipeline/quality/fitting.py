"""What the classifier starts from, and the record of its rounds.

Starting with all crawl text negative teaches it to tell the reference from the web, and it then drops most good
pages. So by default the crawl starts unlabelled, and the first negatives are pages known to be junk.
"""

import random
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.quality import made_up
from pipeline.quality.examples import LONGEST
from pipeline.quality.self_training import FOLDS, NEGATIVE, POSITIVE, UNLABELLED, Examples, Round, self_train
from pipeline.settings import sections
from pipeline.urls import host

CHANGES = {
    "unlabelled_to_positive": (UNLABELLED, POSITIVE),
    "unlabelled_to_negative": (UNLABELLED, NEGATIVE),
    "negative_to_positive": (NEGATIVE, POSITIVE),
    "positive_to_negative": (POSITIVE, NEGATIVE),
}
_SHORTEST = 120
_MADE_UP_SHARE = 0.15  # texts of each kind, for each of the reference's
# The filter's junk includes good sentences that the extractor doubted. The user's labels are few, and certain.
_JUNK_WEIGHT, _CRAWL_WEIGHT, _OWN_WEIGHT = 0.3, 2, 10
_FLIPS_SHOWN, _CHARACTERS_SHOWN = 2, 200
_SENTENCE_END = re.compile(r"[。！？\n]|$")


def fit_classifier(
    prose: pa.Table,
    crawl: pa.Table,
    dropped: pa.Table,
    own: dict[str, list[str]],
    settings: sections.Classifier,
    folder: Path,
) -> dict[str, Any]:
    """Fit on samples of the reference, of the crawl and of the pages that rules found to be junk, and store it."""
    sets = starting_sets(prose, crawl, dropped, own, settings)
    classifier, rounds = self_train(list(sets.values()), settings)
    classifier.save(folder)
    # A page is named by its id, so that no model holds text that a purge would have to erase.
    about = [
        {"id": examples.ids[at]} if examples.ids else {"text": text[:_CHARACTERS_SHOWN]}
        for examples in sets.values()
        for at, text in enumerate(examples.texts)
    ]
    return {
        "examples": {name: len(examples.texts) for name, examples in sets.items() if examples.texts},
        "rounds": [{change: len(rows) for change, rows in _flips(one)} for one in rounds],
        "flips": [
            {"round": number, "change": change, "chance": round(float(one.chance[row]), 3)} | about[row]
            for number, one in enumerate(rounds, 1)
            for change, rows in _flips(one)
            for row in rows[:_FLIPS_SHOWN]
        ],
    }


def starting_sets(
    prose: pa.Table, crawl: pa.Table, dropped: pa.Table, own: dict[str, list[str]], settings: sections.Classifier
) -> dict[str, Examples]:
    labelled = {text[:LONGEST] for texts in own.values() for text in texts}

    def pages(table: pa.Table, label: int, weight: float = 1) -> Examples:
        """Folds are split by host, so that a site's template cannot vouch for its own pages."""
        rows = [row for row in table.to_pylist() if row["text"] not in labelled]
        hosts = [host(row["url"]) or row["text"] for row in rows]
        return Examples([row["text"] for row in rows], label, False, hosts, weight, [row["id"] for row in rows])

    trusted = prose["text"].to_pylist()
    if settings.start == "crawl":
        sets = {"reference": Examples(trusted, POSITIVE), "crawl": replace(pages(crawl, NEGATIVE), groups=None)}
    else:
        sets = _from_reference(trusted)
        sets |= {"crawl": pages(crawl, UNLABELLED, _CRAWL_WEIGHT), "junk": pages(dropped, NEGATIVE, _JUNK_WEIGHT)}
    sides = {"good": POSITIVE, "bad": NEGATIVE}
    return sets | {f"your_{side}": Examples(own[side], sides[side], True, weight=_OWN_WEIGHT) for side in own}


def _from_reference(trusted: list[str]) -> dict[str, Examples]:
    """What is made from a passage shares its fold, so that the passage is not judged by its own spoilt copy."""
    rng = random.Random(0)
    cropped = [_cropped(text, rng) for text in trusted]

    def made(makers: tuple[made_up.Maker, ...], label: int) -> Examples:
        count = int(_MADE_UP_SHARE * len(trusted)) + FOLDS
        drawn = [(maker, at) for maker in makers for at in rng.choices(range(len(trusted)), k=count)]
        texts = [maker(cropped[at], rng) for maker, at in drawn]
        return Examples(texts, label, True, [trusted[at] for _, at in drawn])

    return {
        "reference": Examples(cropped, POSITIVE, groups=trusted),
        "made_up_junk": made(made_up.JUNK, NEGATIVE),
        "made_up_controls": made(made_up.NOT_JUNK, POSITIVE),
    }


def _cropped(text: str, rng: random.Random) -> str:
    """Whole sentences, of any length from a brief to an article, so that length says nothing of the label."""
    size = int(_SHORTEST * (LONGEST / _SHORTEST) ** rng.random())
    ends = [end.end() for end in _SENTENCE_END.finditer(text)]
    start = rng.choice([0, rng.choice([0, *(end for end in ends if end <= len(text) - size)])])
    return text[start : next((end for end in ends if end >= start + size), None)]


def _flips(one: Round) -> Iterator[tuple[str, np.ndarray]]:
    """The rows of each change, the most confident first."""
    for change, (before, after) in CHANGES.items():
        rows = np.flatnonzero((one.before == before) & (one.after == after))
        yield change, rows[np.argsort(-abs(one.chance[rows] - 0.5), kind="stable")]
