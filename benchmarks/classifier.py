"""The classifier's rounds, planted wrong labels, and its kernel's speed.

    python -m benchmarks.classifier DATA WORKSPACE [--set ...]

WORKSPACE has DATA/crawl and DATA/wet-labelled.jsonl.gz through dedup, and its reference.
"""

import argparse
import json
import random
import timeit
from pathlib import Path

import numpy as np
import pyarrow as pa
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from benchmarks import junk
from benchmarks.made_up_text import real_texts, rows
from pipeline import reference
from pipeline.job import Job
from pipeline.quality.classifier import Classifier
from pipeline.quality.examples import crawl_samples
from pipeline.quality.features import FEATURES
from pipeline.quality.fitting import starting_sets
from pipeline.quality.made_up import JUNK
from pipeline.quality.self_training import NEGATIVE, POSITIVE, Examples, self_train
from pipeline.sampling import sample
from pipeline.settings import sections
from pipeline.settings.loading import parse
from pipeline.text import views
from pipeline.text.chars import Chars
from pipeline.workspace.layout import Workspace
from pipeline.workspace.parts import parts_of


def rounds(job: Job, data: Path, sets: list[Examples]) -> None:
    """On the labelled pages that have text, before and after the filter's rules."""
    wet = rows(data / "wet-labelled.jsonl.gz")
    labels = [*map(json.loads, (data / "crawl-labels.jsonl").read_text().splitlines()), *wet]
    good = {row["url"]: row["label"] == "keep" for row in labels}
    pages = []
    for part in parts_of(job):
        verdicts = part.verdicts("filter")
        for at, table in part.documents(verdicts.scores["characters"] >= 100, ["url", "text"], False):
            found = zip(table.to_pylist(), verdicts.kept[at], strict=True)
            pages += [(row["text"], good[row["url"]], kept) for row, kept in found if row["url"] in good]
    texts, wanted, passed = map(np.array, zip(*pages, strict=True))
    print(
        f"| rounds | AUC, {len(texts)} pages | AUC, the {passed.sum()} that the filter keeps | good kept | junk kept |"
    )
    for most in (0, 1, job.settings.classifier.rounds):
        model, done = self_train(sets, job.settings.classifier.model_copy(update={"rounds": most}))
        chance = model.probability(Chars.of(texts.tolist(), views.folded()))
        areas = (f"{roc_auc_score(wanted[chosen], chance[chosen]):.3f}" for chosen in (slice(None), passed))
        kept = (chance >= job.settings.quality.threshold)[passed]
        counts = (f"{kept[wanted[passed] == side].sum()} of {(wanted[passed] == side).sum()}" for side in (True, False))
        print(f"| {len(done)} | " + " | ".join([*areas, *counts]) + " |")


def planted(data: Path, sets: list[Examples], settings: sections.Classifier) -> None:
    written = junk.written()
    gold = [row["text"][:2000] for row in rows(data / "gold/gold.jsonl.gz") if len(row["text"]) > 300]
    plants = {f"{kind}, as good": Examples(written[kind], POSITIVE) for kind in ("advertising", "stuffing", "spun")}
    rng = random.Random(0)
    plants["made-up junk, as good"] = Examples([rng.choice(JUNK)(text, rng) for text in gold[50:100]], POSITIVE)
    plants["gold articles, as junk"] = Examples(gold[:50], NEGATIVE)
    everything = {"reference": sets[0]} | plants
    labels = self_train([*everything.values(), *sets[1:]], settings)[1][-1].after
    for name, examples in everything.items():
        own, labels = np.split(labels, [len(examples.texts)])
        print(f"| {name} | {len(own)} | {(own != examples.label).sum()} flipped |")


def speed(data: Path) -> None:
    """scikit-learn is given folded text. The kernel's time includes folding it from Arrow."""
    texts = real_texts(data / "reference")[::3]
    column, megabytes = pa.array(texts), sum(len(text.encode()) for text in texts) / 1e6
    folded = list(Chars.of(texts, views.folded()).strings())
    print("| longest n-gram | scikit-learn, MB/s | kernel, MB/s | times | greatest difference |")
    for longest in (2, 3):
        options = {"ngram_range": (1, longest), "n_features": FEATURES, "alternate_sign": False, "norm": None}
        tfidf, model = TfidfTransformer(sublinear_tf=True), LogisticRegression(alpha=0.1)
        theirs = make_pipeline(HashingVectorizer(analyzer="char", lowercase=False, **options), tfidf, model)
        theirs.fit(folded[::10], np.arange(len(folded[::10])) % 2)
        ours = Classifier.of(tfidf.idf_, model.coef_[0], model.intercept_[0], longest)
        calls = (
            lambda theirs=theirs: theirs.predict_proba(folded)[:, 1],
            lambda ours=ours: ours.probability(Chars.of(column, views.folded())),
        )
        difference = np.abs(calls[0]() - calls[1]()).max()
        slow, fast = (megabytes / min(timeit.repeat(call, number=1, repeat=3)) for call in calls)
        print(f"| {longest} | {slow:.1f} | {fast:.0f} | {fast / slow:.0f} | {difference:.0e} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("workspace")
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    job = Job(Workspace.at(arguments.workspace), parse(None, arguments.set))
    settings = job.settings.classifier
    kept, dropped = zip(*(crawl_samples(part, settings.characters) for part in parts_of(job)), strict=True)
    samples = (sample(tables, settings.characters) for tables in ([reference.load(job, "train")], kept, dropped))
    sets = list(starting_sets(*samples, {}, settings).values())
    rounds(job, arguments.data, sets)
    planted(arguments.data, sets, settings)
    speed(arguments.data)


if __name__ == "__main__":
    main()
