"""What an objective draws its examples from: one split of the run's text, and of the user's files."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from ahocorasick_rs import AhoCorasick, MatchKind

from pipeline.annotate.tags import IN_ENTITY, MARKS
from pipeline.errors import WenmaiError
from pipeline.tokens.vocabulary import LEXICON, read_pieces
from pipeline.workspace.storage import read_json
from training.data.examples import Windows, source_of, split
from training.data.shards import read_splits
from training.encoders.data.example import Example, Vocabulary
from training.encoders.data.passage import Passage
from training.encoders.data.sources import Annotated, Stored, read_annotations
from training.run import Run

_TRIES = 50  # to find another document
_HELD_OUT_ROWS = 20  # of a user's file, one in so many


@dataclass(frozen=True)
class Source:
    documents: Any  # Stored or Annotated
    span: range
    share: float


class Corpus:
    def __init__(self, run: Run, sources: list[Source], vocabulary: Vocabulary, training: Corpus | None) -> None:
        """The held-out corpus is given the training one."""
        plan = run.plan()
        self.vocabulary, self.length = vocabulary, plan.recipe.data.length
        self.labels = plan.annotation.labels if plan.annotation else {}  # the tagger's, by column
        self._inputs, self._sources, self._training = run.inputs, sources, training
        self._shares = [source.share for source in sources]
        self._windows = [Windows(s.span, self.length, 0 if training else plan.recipe.seed) for s in sources]

    def example(self, *passages: Passage, length: int = 0) -> Example:
        return self.vocabulary.example(tuple(map(self._with_lexicon, passages)), length or self.length)

    def passage(self, number: int, characters: int) -> Passage:
        """Example numbers in a row go through all of the text before any comes again."""
        index, own = source_of(number, self._shares)
        source = self._sources[index]
        middle = min(self._windows[index].start(own) + self.length // 2, source.span.stop - 1)
        return source.documents.around(middle, characters).whole()

    def other(self, than: Passage | None, characters: int, rng: np.random.Generator) -> Passage:
        """From anywhere in any other document."""
        for _ in range(_TRIES):
            passage = self.passage(int(rng.integers(1 << 40)), characters)
            if not than or passage.document != than.document:
                return passage
        if self._training:
            return self._training.other(than, characters, rng)
        raise WenmaiError("This recipe compares documents, and nearly all of the release is a single one.")

    def searched(self, characters: int, rng: np.random.Generator) -> tuple[str, Passage, Passage | None]:
        """Any annotated document's title and start, and the start of the one that a search for the title finds next."""
        source = next(source for source in self._sources if isinstance(source.documents, Annotated))
        return source.documents.searched(int(rng.integers(source.span.start, source.span.stop)), characters)

    @cached_property
    def dialogues(self) -> list[list[Passage]]:
        return self._rows("dialogues")

    @cached_property
    def triples(self) -> list[list[Passage]]:
        """Head, relation, tail and sentence."""
        return self._rows("triples")

    def _rows(self, name: str) -> list[list[Passage]]:
        from pipeline.text import views
        from pipeline.text.chars import Chars
        from pipeline.tokens.boundaries import Boundaries

        rows = read_json(self._inputs / f"{name}.json")
        held_out = range(0, len(rows), _HELD_OUT_ROWS)
        rows = [row for number, row in enumerate(rows) if (number in held_out) == bool(self._training)]
        chars = Chars.of([text for row in rows for text in row], views.verbatim())
        marks = iter(np.split(Boundaries(read_json(self._inputs / LEXICON)).marks(chars), chars.offsets[1:-1]))
        return [[Passage.of(text, next(marks), (name, i)) for text in row] for i, row in enumerate(rows)]

    @cached_property
    def _lexicon(self) -> AhoCorasick | None:
        names = read_json(self._inputs / "lexicons.json")
        return AhoCorasick(names, MatchKind.LeftmostLongest) if names else None

    def _with_lexicon(self, passage: Passage) -> Passage:
        if not self._lexicon:
            return passage
        tags = passage.tags.copy()
        for _, start, end in self._lexicon.find_matches_as_indexes(passage.text):
            tags[start + 1 : end, MARKS] |= IN_ENTITY
        return Passage(passage.text, tags, passage.document, passage.is_last)


def corpora(run: Run, blended: list[Path]) -> tuple[Corpus, Corpus]:
    """For training, and held out. `blended` has the shards of the recipe's blend."""
    plan = run.plan()
    data: Any = plan.recipe.data
    own, blend = 1 - sum(data.blend.values()), list(data.blend.values())
    tagged = max(plan.annotation.share, data.annotated_share) if plan.annotation else 0
    both = []
    for folder, share in zip([run.folder / plan.shards, *blended], [own * (1 - tagged), *blend], strict=True):
        if share:
            characters = read_pieces(folder, words=False)
            train, held_out = (Stored(shards, characters) for shards in read_splits(folder))
            both.append([Source(*one, share) for one in split(train, held_out, data.length, folder)])
    if plan.annotations:
        folder = run.folder / plan.annotations
        both.append([Source(*one, own * tagged) for one in split(*read_annotations(folder), data.length, folder)])
    vocabulary = Vocabulary(run.inputs)
    training = Corpus(run, [sources[0] for sources in both], vocabulary, None)
    return training, Corpus(run, [sources[1] for sources in both], vocabulary, training)
