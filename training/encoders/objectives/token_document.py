"""ERNIE 2.0: does the token occur elsewhere in its document?"""

import numpy as np

from training.encoders.objective import Corpus, Example, Labels, Objective

AROUND = 4096  # characters of a long document that count


class TokenDocument(Objective):
    classes = 2

    def make(self, corpus: Corpus, number: int, rng: np.random.Generator) -> Example:
        passage = corpus.passage(number, corpus.length - 2)
        example = corpus.example(passage)
        example.answer = corpus.passage(number, AROUND + corpus.length).text.replace(passage.text, "\0", 1)
        return example

    def label(self, example: Example, corpus: Corpus, rng: np.random.Generator) -> Labels:
        at = np.flatnonzero(example.is_text)
        found = [example.text[start:end] in example.answer for start, end in example.spans[at].tolist()]
        return Labels(at, np.array(found, np.int64))
