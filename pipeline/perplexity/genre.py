"""How much more perplexing a text may be for its genre alone.

A model of news is surprised by fiction, verse and specialist prose mostly because their characters are rarer, and by
classical prose and talk because of their particles. Shuffling, typos and stray characters raise neither of those.
"""

from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from numba import njit

from pipeline.text.chars import Chars

FILE = "genre.npz"
_FIRST_HAN, _END_OF_HAN = 0x4E00, 0xA000
_IN_USE = 0.997  # the characters that make up this share of the reference count. Rarer ones are what garbling leaves
# Slopes of log perplexity, chosen on good text of eleven genres: for a nat of rarity, and for the share of particles.
_FOR_RARITY = 2.5
_FOR_PARTICLES = {"之乎也矣焉哉曰吾汝乃亦皆兮欲遂岂勿弗莫何": 8, "我你她吗呢吧啊呀啦哦嘛哈就太很还么": 5}
_MOST = 20.0


@dataclass(frozen=True)
class Norms:
    surprisal: np.ndarray  # of each Han character in the reference; 0 for those not in use
    typical: np.ndarray  # the reference's median rarity, and mean slope of particles

    @classmethod
    def fit(cls, reference: Chars) -> Norms:
        counts = np.bincount(reference.codes, minlength=_END_OF_HAN)[_FIRST_HAN:_END_OF_HAN]
        order = np.argsort(-counts, kind="stable")
        used = order[np.cumsum(counts[order]) - counts[order] < _IN_USE * counts.sum()]
        surprisal = np.zeros(len(counts))
        surprisal[used] = np.log(counts.sum() / counts[used])
        return cls(surprisal, np.median(_means(*reference, surprisal, _particles()), axis=0))

    def save(self, folder: Path) -> None:
        np.savez_compressed(folder / FILE, surprisal=self.surprisal, typical=self.typical)

    def allowance(self, folded: Chars) -> np.ndarray:
        """A factor of 1 or more for each text."""
        beyond = np.maximum(_means(*folded, self.surprisal, _particles()) - self.typical, 0)
        return np.minimum(np.exp(beyond @ [_FOR_RARITY, 1]), _MOST)


@lru_cache(maxsize=1)
def load(folder: Path) -> Norms:
    with np.load(folder / FILE) as stored:
        return Norms(stored["surprisal"], stored["typical"])


@cache
def _particles() -> np.ndarray:
    slopes = np.zeros(_END_OF_HAN - _FIRST_HAN)
    for particles, slope in _FOR_PARTICLES.items():
        slopes[[ord(particle) - _FIRST_HAN for particle in particles]] = slope
    return slopes


@njit(cache=True)
def _means(codes: np.ndarray, offsets: np.ndarray, surprisal: np.ndarray, particles: np.ndarray) -> np.ndarray:
    """For each text, the mean surprisal of its characters in use, and the mean slope of its Han ones."""
    means = np.zeros((len(offsets) - 1, 2))
    for row in range(len(means)):
        han = used = 0
        total = marked = 0.0
        for code in codes[offsets[row] : offsets[row + 1]]:
            if _FIRST_HAN <= code < _END_OF_HAN:
                han += 1
                used += surprisal[code - _FIRST_HAN] > 0
                total += surprisal[code - _FIRST_HAN]
                marked += particles[code - _FIRST_HAN]
        means[row] = total / max(used, 1), marked / max(han, 1)
    return means
