"""The user's own term lists and blocked domains."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.errors import UsageError
from pipeline.readers.charset import encoding_of_file
from pipeline.settings.sections import Filter
from pipeline.urls import domain, domains_of

TERM_WEIGHT = 10.0
_WEIGHTED = re.compile(r"(.+?)\s*[\t,，]\s*(-?\d+(?:\.\d+)?)")


@dataclass(frozen=True)
class Lists:
    """Read once on the driver, so that executors need not see the files."""

    terms: tuple[tuple[str, float], ...]
    domains: frozenset[str]

    @classmethod
    def of(cls, settings: Filter) -> Lists:
        terms = [_term(line) for path in settings.term_files for line in _lines(path)]
        # The last word of a line is its domain, so that a hosts file works too.
        listed = (line.partition("#")[0].split()[-1] for path in settings.domain_files for line in _lines(path))
        return cls(tuple(terms), frozenset(map(domain, [*settings.blocked_domains, *listed])))

    def blocked(self, urls: list[str | None]) -> np.ndarray:
        """1 where a URL's host is a blocked domain or lies under one."""
        if not self.domains:
            return np.zeros(len(urls))
        return np.array([not self.domains.isdisjoint(domains_of(url)) for url in urls], float)


def _term(line: str) -> tuple[str, float]:
    weighted = _WEIGHTED.fullmatch(line)
    return (weighted[1], float(weighted[2])) if weighted else (line, TERM_WEIGHT)


def _lines(path: str) -> Iterator[str]:
    try:
        raw = Path(path).read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read the list {path}: {error.strerror}.") from None
    text = raw.decode(encoding_of_file(raw), "replace")
    if "\0" in text:
        raise UsageError(f"The list {path} is not text. Save it as text, with an entry on each line.")
    lines = (line.strip() for line in text.splitlines())
    return (line for line in lines if line and not line.startswith("#"))
