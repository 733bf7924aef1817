"""The user's own term lists and blocked domains."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

from pipeline.errors import UsageError
from pipeline.readers.charset import encoding_of_file
from pipeline.settings.sections import Filter

TERM_WEIGHT = 10.0
_WEIGHTED = re.compile(r"(.+?)\s*[\t,，]\s*(-?\d+(?:\.\d+)?)")


@dataclass(frozen=True)
class Lists:
    """Read once on the driver, so that executors need not see the files."""

    terms: tuple[tuple[str, float], ...]
    domains: frozenset[str]

    @classmethod
    def of(cls, settings: Filter) -> "Lists":
        terms = [_term(line) for path in settings.term_files for line in _lines(path)]
        # The last word of a line is its domain, so that a hosts file works too.
        listed = (line.partition("#")[0].split()[-1] for path in settings.domain_files for line in _lines(path))
        return cls(tuple(terms), frozenset(map(domain, [*settings.blocked_domains, *listed])))

    def blocked(self, urls: list[str | None]) -> np.ndarray:
        """1 where a URL's host is a blocked domain or lies under one."""
        if not self.domains:
            return np.zeros(len(urls))
        return np.array([not self.domains.isdisjoint(domains_of(url)) for url in urls], float)


def host(url: str | None) -> str:
    """In lower-case ASCII, or empty if the URL has none."""
    with suppress(ValueError):
        name = urlsplit(url if url and "//" in url else f"//{url or ''}").hostname or ""
        return name.strip(".").encode("idna").decode()
    return ""


def domains_of(url: str | None) -> list[str]:
    """The URL's host, and each domain that it lies under."""
    labels = host(url).split(".")
    return [".".join(labels[i:]) for i in range(len(labels))]


def domain(entry: str) -> str:
    name = host(entry.strip().removeprefix("*."))
    if not re.fullmatch(r"[\w.-]+", name):
        raise UsageError(f"{entry!r} is not a domain name.")
    return name


def _term(line: str) -> tuple[str, float]:
    weighted = _WEIGHTED.fullmatch(line)
    return (weighted[1], float(weighted[2])) if weighted else (line, TERM_WEIGHT)


def _lines(path: str) -> Iterator[str]:
    try:
        raw = Path(path).read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read the list {path}: {error.strerror}.") from None
    lines = (line.strip() for line in raw.decode(encoding_of_file(raw), "replace").splitlines())
    return (line for line in lines if line and not line.startswith("#"))
