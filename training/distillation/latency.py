"""How long a request takes on this machine, from its texts to its logits."""

import time
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from typing import Any

import numpy as np

from training.distillation.serving import Served, Texts, stacked

_FEWEST, _MOST, _SECONDS = 5, 200, 5  # requests, and the time after which the fewest will do


def p95(prepare: Callable[[Texts], Callable[[], Any]], texts: Texts, candidates: int) -> float:
    """In milliseconds. `prepare` takes a request's texts, and gives the part of the work that is timed."""
    source, times, started = cycle(texts), list[float](), time.perf_counter()
    while len(times) <= _FEWEST or (len(times) <= _MOST and time.perf_counter() - started < _SECONDS):
        request = prepare(list(islice(source, candidates)))
        before = time.perf_counter()
        request()
        times.append(time.perf_counter() - before)
    return round(1000 * float(np.percentile(times[1:], 95)), 3)  # the first warms it up


def of_served(served: Served, texts: Texts, candidates: int) -> float:
    """A dual encoder has one query, and the documents' states at hand."""

    def against_cache(pairs: Texts) -> Callable[[], Any]:
        cached = served.encode([document for _, document in pairs], 1)
        return lambda: served.match(stacked(served.encode([pairs[0][0]], 0)), stacked(cached))

    return p95(against_cache if served.is_dual else lambda own: partial(served.logits, own), texts, candidates)
