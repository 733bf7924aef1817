"""The stored tags against a treebank, character by character, and the tagger's speed.

python -m benchmarks.annotation ../shared/data/tasks/ud_gsdsimp/zh_gsdsimp-ud-test.conllu.gz
"""

import gzip
import sys
import time
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np

from pipeline.annotate.finding import DEFAULT, describe
from pipeline.annotate.tagger import Tagger
from pipeline.annotate.tags import MARKS, POS, PROPER_NOUN, RELATION
from pipeline.tokens.vocabulary import WORD_START


def agreement(tag, treebank: Path, sentences: int | None = None) -> dict[str, float]:
    """The sentences are joined into one document, so that a slip anywhere would shift all that follows."""
    text, words = "", {}
    for block in gzip.decompress(treebank.read_bytes()).decode().strip().split("\n\n")[:sentences]:
        for columns in (line.split("\t") for line in block.split("\n") if not line.startswith("#")):
            words[len(text), len(text) + len(columns[1])] = columns[3], columns[7]
            text += columns[1] + " " * ("SpaceAfter=No" not in columns[9])
        text += "\n"
    started = time.process_time()
    (tags,) = tag([text])
    seconds, labels = time.process_time() - started, describe(DEFAULT)[1]
    starts = [*np.flatnonzero(tags[:, MARKS] & WORD_START).tolist(), len(text)]
    found = {(a, a + len(text[a:b].rstrip())): tags[a] for a, b in pairwise(starts) if text[a:b].strip()}

    def f1(ours: set, theirs: set) -> float:
        return 2 * len(ours & theirs) / (len(ours) + len(theirs))

    def named(name: str) -> set:
        return {span for span, (pos, _) in words.items() if pos == name}

    def mapped(column: int, gold: int) -> float:
        """The two have other labels, so each of the tagger's stands for the one that it most often meets."""
        met = defaultdict(Counter)
        for span in (both := found.keys() & words.keys()):
            met[found[span][column]][words[span][gold]] += 1
        return sum(max(counts.values()) for counts in met.values()) / len(both)

    return {
        "words, F1": f1(set(found), set(words)),
        "punctuation, F1": f1(
            {s for s, own in found.items() if own[POS] == 1 + labels["pos"].index("PU")}, named("PUNCT")
        ),
        "proper nouns, F1": f1({s for s, own in found.items() if own[MARKS] & PROPER_NOUN}, named("PROPN")),
        "part of speech of the words that match": mapped(POS, 0),
        "relation of the words that match": mapped(RELATION, 1),
        "characters a CPU second": len(text) / seconds,
    }


if __name__ == "__main__":
    tagger = Tagger(DEFAULT)
    tagger(["先热身。"])
    for name, value in agreement(tagger, Path(sys.argv[1])).items():
        print(f"{name}: {value:,.3f}")
