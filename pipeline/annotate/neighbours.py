"""For each title, the other document that a search engine would show for it."""

import numpy as np

LEAD = 512  # characters of a document that count
_BLOCK = 2048  # documents that are compared with each other
_K1, _B = 1.2, 0.75


def neighbours(titles: list[str], texts: list[str]) -> np.ndarray:
    """The row with the best BM25 over pairs of characters, or -1 if none shares a pair with the title."""
    from sklearn.feature_extraction.text import HashingVectorizer

    count = HashingVectorizer(analyzer="char", ngram_range=(2, 2), alternate_sign=False, norm=None).transform
    found = np.full(len(texts), -1, np.int32)
    for start in range(0, len(texts), _BLOCK):
        leads = count([text[:LEAD] for text in texts[start : start + _BLOCK]])
        lengths, holders = np.asarray(leads.sum(1)).ravel(), leads.getnnz(0)[leads.indices]
        damping = np.repeat(_K1 * (1 - _B + _B * lengths / max(lengths.mean(), 1)), leads.getnnz(1))
        rarity = np.log1p((len(lengths) - holders + 0.5) / (holders + 0.5))
        leads.data = rarity * leads.data * (_K1 + 1) / (leads.data + damping)
        scores = (count(titles[start : start + _BLOCK]).sign() @ leads.T).toarray()
        np.fill_diagonal(scores, 0)
        found[start : start + _BLOCK] = np.where(scores.max(1) > 0, start + scores.argmax(1), -1)
    return found
