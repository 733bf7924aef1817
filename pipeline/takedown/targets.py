"""Which URLs a takedown names."""

from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import unquote, urlsplit

import numpy as np

from pipeline.errors import UsageError
from pipeline.urls import domain, domains_of, host
from pipeline.workspace.layout import Takedown


def takedowns_of(urls: Sequence[str], domains: Sequence[str], purge: bool) -> list[Takedown]:
    if not urls and not domains:
        raise UsageError("Name what to remove, with --url URL or --domain HOST.")
    if not all(map(page, urls)):
        raise UsageError("A URL is empty.")
    for name in domains:
        if "/" in page(name):
            raise UsageError(f"--domain {name} has a path. Give the host alone, or use --url for one page.")
    named = [Takedown(kind="url", target=page(url), purge=purge) for url in urls]
    return list(dict.fromkeys(named + [Takedown(kind="domain", target=domain(name), purge=purge) for name in domains]))


def page(url: str | None) -> str:
    """One spelling for a page, whatever its scheme, `www.`, port, escapes, last slash and fragment."""
    url = (url or "").strip()
    with suppress(ValueError):
        if name := host(url):
            found = urlsplit(url if "//" in url else f"//{url}")
            path, query = (unquote(piece, errors="backslashreplace") for piece in (found.path.rstrip("/"), found.query))
            return name.removeprefix("www.") + path + "?" * bool(query) + query
    return url  # such as the path of a file


def naming(takedowns: Sequence[Takedown], urls: Sequence[str | None]) -> np.ndarray:
    """For each URL, the position of the first takedown that names it, or `len(takedowns)`."""
    first: dict[tuple[str, str], int] = {(t.kind, t.target): at for at, t in reversed(list(enumerate(takedowns)))}
    keys = ([("url", page(url)), *(("domain", name) for name in domains_of(url))] for url in urls)
    return np.array([min(first.get(key, len(takedowns)) for key in own) for own in keys], np.int64)
