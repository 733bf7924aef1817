"""ERNIE 3.0: a triple stands before a sentence that states it. Either its relation is hidden, or words of the text."""

import numpy as np
from pydantic import Field

from training.encoders.hiding import choose, hide, units_of
from training.encoders.objective import Corpus, Example, Labels, Need, TokenObjective

HEAD, RELATION, TAIL, SENTENCE = range(4)


class KnowledgeText(TokenObjective):
    density: float = Field(0.15, gt=0, lt=1)

    @property
    def needs(self) -> set[Need]:
        return {"triples"}

    def make(self, corpus: Corpus, number: int, rng: np.random.Generator) -> Example:
        *triple, sentence = corpus.triples[rng.integers(len(corpus.triples))]
        # Of a long sentence, the part where the triple's names come.
        room = corpus.length - 5 - sum(map(len, triple))
        names = min(max(0, sentence.text.find(triple[name].text)) for name in (HEAD, TAIL))
        return corpus.example(*triple, sentence[max(0, min(names, len(sentence) - room)) :])

    def label(self, example: Example, corpus: Corpus, rng: np.random.Generator) -> Labels:
        if rng.random() < 0.5:
            example.masked = example.is_text & (example.parts == RELATION)
            example.tokens[example.masked] = corpus.vocabulary.mask
            return Labels(np.flatnonzero(example.masked), example.original[example.masked])
        allowed = example.is_text & (example.parts == SENTENCE)
        chosen = choose(units_of(example, "words", rng), allowed, self.density, corpus.length, rng)
        return hide(example, chosen, corpus.vocabulary, rng)
