"""How long a request takes on this machine, from its texts to its logits."""

import time
from collections.abc import Callable
from itertools import cycle, islice
from typing import Any

import numpy as np

from pipeline.tasks.example import Example
from training.distillation.serving import Served, blocks

_FEWEST, _MOST, _SECONDS = 5, 200, 5  # requests, and the time after which the fewest will do


def p95(prepare: Callable[[list[Example]], Callable[[], Any]], examples: list[Example], candidates: int) -> float:
    """In milliseconds. `prepare` takes a request's examples, and gives the part of the work that is timed."""
    source, times, started = cycle(examples), list[float](), time.perf_counter()
    while len(times) <= _FEWEST or (len(times) <= _MOST and time.perf_counter() - started < _SECONDS):
        request = prepare(list(islice(source, candidates)))
        before = time.perf_counter()
        request()
        times.append(time.perf_counter() - before)
    return round(1000 * float(np.percentile(times[1:], 95)), 3)  # the first warms it up


def of_served(served: Served, inputs_of: Callable[..., Any], examples: list[Example], candidates: int) -> float:
    """A dual encoder has one query, and the documents' states at hand."""

    def prepare(own: list[Example]) -> Callable[[], Any]:
        if not served.is_dual:
            return lambda: served.logits(inputs_of(own))
        cached = served.encode([example.second or "" for example in own], 1)
        return lambda: served.against(served.encode([own[0].text], 0)[0], blocks(cached))

    return p95(prepare, examples, candidates)
