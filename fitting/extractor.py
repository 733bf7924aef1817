"""Fits pipeline/extract/weights.npz, or cross-validates the fit over sites.

    python -m fitting.extractor DATA [--validate html|plain] [--unseen FILE.jsonl]

DATA has `gold/` (pages and their main text), `crawl/` with `crawl-labels.jsonl`, `foreign/`, `reference/` and `tasks/`.
"""

import argparse
import json
import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression

from fitting import labelled_pages as labelled
from fitting.labelled_pages import Example
from fitting.learners import fit_forest, fit_networks
from pipeline.extract import blocks, main_text, wording
from pipeline.extract.selection import WORTH_A_SECOND_LOOK, Described, Selector, blend, page_features
from pipeline.sampling import digest

TARGET = Path(__file__).parents[1] / "pipeline/extract/weights.npz"
MADE_UP_PAGES = 600
WEIGHT = {"gold": 1, "model-labelled": 1, "listing": 0.25, "article": 1, "made-up": 0.25, "clean": 0.5}


def fit_wording(data: Path, crawl: dict[str, str]) -> np.ndarray:
    """Prose and talk against the lines that recur across a crawl's pages. No label goes into it."""
    rng = random.Random(0)
    pages_with = labelled.recurring(crawl)
    recurring = sorted(line for line, pages in pages_with.items() if pages >= labelled.RECURRING)
    prose = [line for lines in reference(data) for line in lines]
    prose = [line for line in rng.sample(prose, 15_000) if pages_with[line] < labelled.RECURRING]
    short = [rng.choice(re.findall("[^，。]+[，。]?", line) or [line]) for line in prose[:8000]]
    talk = [row["text"] for row in labelled.read_lines(data / "tasks/waimai_10k/train.jsonl.gz")[:3000]]
    talk += [turn for row in labelled.read_lines(data / "tasks/kdconv/dev.jsonl.gz") for turn in row["turns"][:10]]
    talk += [row["text_a"] for row in labelled.read_lines(data / "tasks/ocnli/train.jsonl.gz")[::3]]

    lines = [" ".join(line.split())[:300] or "." for line in recurring + prose + short + talk]
    page = Described(blocks.of_lines("\n".join(lines)))
    sizes = np.diff(page.bounds)
    values = np.repeat(np.maximum(sizes, 1) ** -0.5, sizes)
    # Long boilerplate is rare, and is the kind that is mistaken for prose.
    weight = np.where(np.arange(len(lines)) < len(recurring), np.clip(sizes / 20, 1, 4), 1)
    x = csr_matrix((values, page.pairs.astype(np.int32), page.bounds), (len(lines), wording.PAIR_BUCKETS))
    model = LogisticRegression(alpha=0.5, fit_intercept=False, tol=1e-7, max_iter=5000)
    return model.fit(x, np.arange(len(lines)) >= len(recurring), weight).coef_[0].astype(np.float16).astype(np.float32)


def reference(data: Path) -> list[list[str]]:
    rows = (row for path in sorted(data.glob("reference/*.jsonl.gz")) for row in labelled.read_lines(path))
    return [lines for row in rows if (lines := [s.strip() for s in re.split("\n|　　", row["text"]) if s.strip()])]


def fold_of(example: Example, folds: int) -> int:
    return digest(f"{folds}/{example.site}") % folds


def fit(examples: list[Example], pair_weights: np.ndarray) -> Selector:
    """Each later model is fitted on what the one before it says about sites that it has not seen."""
    on_site = Counter(example.site for example in examples)
    page_weight = np.array([WEIGHT[example.kind] / on_site[example.site] ** 0.3 for example in examples])
    folds = np.array([fold_of(example, 3) for example in examples])
    owner = np.repeat(np.arange(len(examples)), [len(example.lines) for example in examples])
    by_page = np.flatnonzero(np.diff(owner)) + 1
    y = np.concatenate([np.zeros(len(e.lines), bool) if e.wanted is None else e.wanted for e in examples])
    # A block counts by its share of the page's main text, as it does in F1.
    size = np.concatenate([example.page.counts[:, wording.CHARACTERS] for example in examples])
    main = np.where([e.has_text for e in examples], np.bincount(owner, size * y) + 100, 1000)
    weight = np.minimum((size + 8) / main[owner], 0.5) * page_weight[owner]
    known = np.array([example.wanted is not None for example in examples])[owner]

    def in_turn(x: np.ndarray, rows: np.ndarray, weight: np.ndarray, learn: Callable) -> tuple[Any, np.ndarray]:
        unseen = np.zeros(len(x))
        for fold in range(3):
            held_out = folds[owner] == fold
            fitted = rows & ~held_out
            unseen[held_out] = learn(x[fitted], y[fitted], weight[fitted]).probability(x[held_out])
        return learn(x[rows], y[rows], weight[rows]), unseen

    x = np.concatenate([example.page.first_features(pair_weights) for example in examples])
    # Most blocks are plain links. A quarter of them, counted four times, teaches as much.
    link = ~y & (x[:, 1] > 0.9)
    sampled = known & (~link | (np.arange(len(y)) % 4 == 0))
    first, belief = in_turn(x, sampled, weight * (1 + 3 * link), partial(fit_forest, trees=50, rate=0.2))
    pages = list(zip(examples, np.split(x, by_page), np.split(belief, by_page), strict=True))
    wider, heads = zip(*(example.page.with_surroundings(*rest) for example, *rest in pages), strict=True)
    doubtful = belief > WORTH_A_SECOND_LOOK
    second, refined = in_turn(np.concatenate(wider), known & doubtful, weight, partial(fit_networks, count=2))

    beliefs = np.split(np.where(doubtful, blend(belief, refined), belief), by_page)
    summaries = np.concatenate([page_features(*page) for page in zip(wider, beliefs, heads, strict=True)])
    has_text = np.array([example.has_text for example in examples])
    page_weight = np.where(has_text, page_weight, page_weight / WEIGHT["listing"]).clip(max=1)
    return Selector(pair_weights, first, second, fit_forest(summaries, has_text, page_weight, 150, 0.05, 3))


def f1(found: str, wanted: str) -> float:
    a, b = labelled.grams(found), labelled.grams(wanted)
    return 2 * (a & b).total() / max(1, a.total() + b.total())


def validate(name: str, examples: list[Example], pair_weights: np.ndarray) -> list[Selector]:
    """Returns each fold's selector. F1 is over 4-grams, for the better of the text with and without its title."""
    others = ([example for example in examples if fold_of(example, 5) != fold] for fold in range(5))
    selectors = Parallel(-1)(delayed(fit)(fitted, pair_weights) for fitted in others)
    scores = defaultdict(list)
    for example in examples:
        choose = main_text.choose_blocks if name == "html" else main_text.choose_lines
        title, text, chance, _ = choose(example.page, selectors[fold_of(example, 5)])
        scores[f"said to have main text: {example.kind}{'' if example.has_text else ', with none'}"].append(
            chance >= 0.5
        )
        if example.wanted is not None and example.has_text:
            answer = example.answer or {"text": "\n".join(np.array(example.lines, object)[example.wanted])}
            for group in {example.kind, answer.get("set"), answer.get("page_type")} - {None, "article"}:
                scores[f"F1: {group}"].append(max(f1(text, answer["text"]), f1(title + text, answer["text"])))
    for group, found in sorted(scores.items()):
        print(f"| {group} | {len(found)} | {np.mean(found):.3f} |")
    return selectors


def write_unseen(pages: dict[str, str], selectors: list[Selector], path: Path) -> None:
    """Each page as extracted by a selector that has not seen its site, for benchmarks/quality.py."""
    with path.open("w", encoding="utf-8") as file:
        for url, html in pages.items():
            example = Example(url, "", *labelled.describe(url, html), None)
            title, text, chance, _ = main_text.choose_blocks(example.page, selectors[fold_of(example, 5)])
            print(json.dumps({"url": url, "title": title, "text": text, "main_text": chance}), file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--validate", choices=("html", "plain"))
    parser.add_argument("--unseen", type=Path, help="with --validate html, write the crawl and gold pages' text here")
    arguments = parser.parse_args()
    crawl = labelled.read_pages(arguments.data / "crawl")
    pair_weights = fit_wording(arguments.data, crawl)
    pages = list(labelled.web_pages(arguments.data, crawl, MADE_UP_PAGES))

    plain = [labelled.as_plain_text(page) for page in pages]
    for page in plain[: len(pages)]:
        if page.wanted is not None and page.wanted.any():
            plain.append(labelled.clean_text(page.url, list(np.array(page.lines, object)[page.wanted])))
    plain += [labelled.clean_text("", lines[:60]) for lines in random.Random(0).sample(reference(arguments.data), 500)]

    sets = {"html": pages, "plain": plain}
    if arguments.validate:
        selectors = validate(arguments.validate, sets[arguments.validate], pair_weights)
        if arguments.unseen:
            write_unseen(crawl | labelled.read_pages(arguments.data / "gold"), selectors, arguments.unseen)
        return
    html, text = Parallel(2)(delayed(fit)(examples, pair_weights) for examples in sets.values())
    arrays = html.arrays("html") | text.arrays("plain")
    np.savez_compressed(TARGET, pair_weights=pair_weights.astype(np.float16), **arrays)


if __name__ == "__main__":
    main()
