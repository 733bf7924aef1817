"""Trains the same small GPT on equal amounts of several corpora, and scores it on prose that none of them holds.

    python -m benchmarks.ablation DATA WORKSPACE DATATROVE_OUTPUT --cache FOLDER

WORKSPACE is a release of DATA/crawl. A run whose text and seed are in the cache is not repeated.
"""

import argparse
import os
import random
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.made_up_text import real_texts, rows
from pipeline.extract import blocks, markup
from pipeline.job import Job
from pipeline.perplexity import gpt
from pipeline.readers.charset import decode
from pipeline.readers.kinds import read
from pipeline.sampling import digest
from pipeline.settings.sections import Slurm
from pipeline.text import views
from pipeline.text.chars import Chars
from pipeline.workspace.layout import Workspace
from pipeline.workspace.parts import parts_of
from pipeline.workspace.storage import read_json, write_json
from training import scorer

SEEDS = 3
STAGES = ("extract", "filter", "dedup", "perplexity", "quality")
_SHARED, _WINDOW, _TEST_CHARACTERS = 25, 64, 150_000


def folded(texts: list[str]) -> list[str]:
    return list(Chars.of(texts, views.folded()).strings())


def visible_text(crawl: Path) -> list[str]:
    """Every line that a browser would show of each Chinese page, as in a WET file."""
    pages = (decode(r.body) for path in sorted(crawl.glob("*.gz")) for r in read(str(path), 10 << 20) if r.body)
    parsed = filter(None, map(markup.parse, filter(None, pages)))
    return [blocks.of_markup(body).text.tobytes().decode() for _, body in parsed]


def left_after(workspace: Path, stage: str) -> list[str]:
    texts = []
    for part in parts_of(Job(Workspace(workspace))):
        verdicts = part.verdicts(stage)
        for _, table in part.documents(verdicts.kept, ["text"], verdicts.trimmed):
            texts += table["text"].to_pylist()
    return texts


def unseen(passages: list[str], seen: list[str]) -> list[str]:
    """Windows of the passages that share no long stretch with any seen text."""
    owners = {text[at : at + _SHARED]: text for text in passages for at in range(0, len(text) - _SHARED, 5)}
    held = {owners[s] for text in seen for at in range(len(text)) if (s := text[at : at + _SHARED]) in owners}
    text = "".join(passage for passage in dict.fromkeys(passages) if passage not in held)[:_TEST_CHARACTERS]
    return [text[at : at + _WINDOW] for at in range(0, len(text), _WINDOW)]


def trained(texts: list[str], characters: int, seed: int, vocabulary: np.ndarray, cache: Path) -> Path:
    """One pass over a draw of the documents."""
    drawn = random.Random(seed).sample(sorted(texts), len(texts))
    ends = np.cumsum([len(text) for text in drawn])
    drawn = drawn[: int(np.searchsorted(ends, characters)) + 1]
    drawn[-1] = drawn[-1][: characters - sum(map(len, drawn[:-1]))]
    folder = cache / f"{digest(''.join(drawn)):x}-{seed}"
    if not (folder / "done.json").exists():
        recipe = scorer.recipe_for(characters).model_copy(update={"seed": seed})
        chars = Chars.of(drawn, views.verbatim())
        write_json(folder / "done.json", scorer.fit(folder, recipe, chars, chars, vocabulary, Slurm()))
    assert read_json(folder / "done.json")["tokens"] <= characters
    return folder / "hf"


def bits(folder: Path, tests: dict[str, list[str]]) -> list[float]:
    model = gpt.load(folder, "fp32")
    return [model.losses(pieces).sum() / np.log(2) / sum(map(len, pieces)) for pieces in tests.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "workspace", "datatrove"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "wenmai-ablation"))
    parser.add_argument("--characters", type=int, default=800_000)
    parser.add_argument("--stages", nargs="*", default=STAGES)
    arguments = parser.parse_args()
    data = arguments.data

    corpora = {"unfiltered": visible_text(data / "crawl"), "datatrove": real_texts(arguments.datatrove / "kept")}
    corpora |= {f"Wenmai, after {stage}": left_after(arguments.workspace, stage) for stage in arguments.stages}
    corpora = {name: folded(texts) for name, texts in corpora.items()}
    reference = folded(real_texts(data / "reference"))
    seen = [*reference, *(text for texts in corpora.values() for text in texts)]
    tests = {
        "cmrc2018": [row["context"] for row in rows(data / "tasks/cmrc2018/dev.jsonl.gz")],
        "news": [row["text"] for row in rows(data / "gold/gold.jsonl.gz") if row["set"] == "daniel-zh"],
    }
    tests = {name: unseen(folded(passages), seen) for name, passages in tests.items()}
    vocabulary = Chars.of(reference, views.verbatim()).codes[::5]

    os.environ["OMP_NUM_THREADS"] = "1"
    print("| corpus | characters | " + " | ".join(tests) + " |")
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        size, runs = arguments.characters, {}
        for name, texts in corpora.items():
            assert sum(map(len, texts)) >= size, f"{name} has too few characters"
            runs[name] = [pool.submit(trained, texts, size, seed, vocabulary, arguments.cache) for seed in range(SEEDS)]
        for name, seeds in runs.items():
            scores = np.array([f.result() for f in [pool.submit(bits, run.result(), tests) for run in seeds]])
            cells = (f"{column.mean():.3f} ± {column.std(ddof=1):.3f}" for column in scores.T)
            print(f"| {name} | {sum(map(len, corpora[name])):,} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
