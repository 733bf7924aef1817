"""Hosts and domains of URLs."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

from pipeline.errors import UsageError


def host(url: str | None) -> str:
    """In lower-case ASCII, or empty if the URL has none."""
    with suppress(ValueError):
        name = urlsplit(url if url and "//" in url else f"//{url or ''}").hostname or ""
        return name.strip(".") if name.isascii() else name.strip(".").encode("idna").decode()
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
