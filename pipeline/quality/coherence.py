"""Two signs of fluent junk that a bag of n-grams cannot see: passages about unrelated things, and a forced keyword."""

import numpy as np
from numba import njit

from pipeline.quality.features import FEATURES, hash_grams

_FIRST_HAN, _END_OF_HAN = 0x4E00, 0xA000
_NEWLINE, _FULL_STOP, _OF, _I, _YOU = map(ord, "\n。的我你")
_TELLING_IDF = 1 + np.log(50)  # a pair of characters says what a text is about if under one text in 50 has it
_PASSAGE, _REACH = 60, 600  # the shortest passage, and how far back a pair may have stood, in characters
_FEWEST_PASSAGES, _FEWEST_PAIRS = 4, 120
_LEAST_VERNACULAR = 0.003  # share of 的. Verse and classical prose have almost none, and seldom repeat a word
_MOST_PERSONAL = 0.008  # share of 我 and 你. In a thread or a page of reviews, each writer has a subject of their own
_SHORTEST = 400  # a shorter text is treated as this long, so that a brief may name its subject several times


@njit(cache=True)
def measure(codes: np.ndarray, offsets: np.ndarray, idf: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each text in the folded view with its lines, `cohesion` and `keyword`.

    Cohesion: the share of telling pairs that an earlier passage has too, or NaN if the text is too short, or of a
    kind that need have none.
    Keyword: the share of the text that its most frequent run of three Han characters covers.
    """
    cohesion, keyword = np.full(len(offsets) - 1, np.nan), np.zeros(len(offsets) - 1)
    seen_at, counts = np.full(FEATURES, -1), np.zeros(FEATURES, np.int32)
    for row in range(len(keyword)):
        start, text = offsets[row], codes[offsets[row] : offsets[row + 1]]
        features = np.empty(3 * len(text), np.int32)
        hash_grams(text, 3, features)
        pairs, triples = features[len(text) :], features[2 * len(text) - 1 :]
        ends_passage = _NEWLINE if np.count_nonzero(text == _NEWLINE) >= _FEWEST_PASSAGES - 1 else _FULL_STOP
        passage_start = passages = run = telling = shared = most = 0
        for at in range(len(text)):
            run = run + 1 if _FIRST_HAN <= text[at] < _END_OF_HAN else 0
            if run >= 2 and idf[pairs[at - 1]] > _TELLING_IDF:
                before, seen_at[pairs[at - 1]] = seen_at[pairs[at - 1]] - start, start + at
                if passages and before < passage_start:
                    telling += 1
                    shared += before >= max(at - _REACH, 0)
            if run >= 3:
                counts[triples[at - 2]] += 1
                most = max(most, counts[triples[at - 2]])
            if (text[at] == ends_passage or at == len(text) - 1) and at - passage_start >= _PASSAGE:
                passage_start, passages = at, passages + 1
        for at in range(len(text) - 2):
            counts[triples[at]] = 0
        vernacular = np.count_nonzero(text == _OF) > _LEAST_VERNACULAR * len(text)
        personal = np.count_nonzero((text == _I) | (text == _YOU)) > _MOST_PERSONAL * len(text)
        if passages >= _FEWEST_PASSAGES and telling >= _FEWEST_PAIRS and vernacular and not personal:
            cohesion[row] = shared / telling
        keyword[row] = min(3 * most / max(len(text), _SHORTEST), 1)
    return cohesion, keyword
