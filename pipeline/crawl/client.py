"""Gets bytes from Common Crawl or a mirror, at a bounded rate, through refusals and cut connections."""

import random
import re
import time
from collections.abc import Iterator
from importlib.metadata import version

import fsspec
import requests
import urllib3

from pipeline.errors import WenmaiError
from pipeline.settings.sections import Crawl

_BLOCK, _STORE_BLOCK = 1 << 18, 32 << 20
_GROWTH, _LONGEST_PAUSE, _LONGEST_ASKED = 1.3, 60, 3600
_TIMEOUT = 60
_PASSING = (408, 425, 429)  # and every 5xx
_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+)")


class Unavailable(WenmaiError):
    """One file could not be had. Others may."""

    def __init__(self, message: str, *, missing: bool = False) -> None:
        super().__init__(message)
        self.missing = missing


class Blocked(WenmaiError):
    """The server refuses this client. Asking on would only prolong that."""


class _Setback(Exception):
    def __init__(self, cause: str, asked: float = 0) -> None:
        super().__init__(cause)
        self.asked = asked  # seconds, by Retry-After


class Client:
    """One connection. `sharers` is how many clients are at work together, and divides the rate among them."""

    def __init__(self, settings: Crawl, sharers: int = 1) -> None:
        self.settings = settings
        self.requests = self.received = 0
        self._interval = sharers / settings.requests_per_second
        self._ready = time.monotonic() + self._interval  # the client before this one may only just have asked
        self._session = requests.Session()  # it takes proxies and certificates from their usual variables
        agent = f"wenmai/{version('wenmai')} (corpus builder{settings.contact and f'; {settings.contact}'})"
        self._session.headers.update({"User-Agent": agent, "Accept-Encoding": "identity"})
        self._seen: dict[str, tuple[int | None, str | None]] = {}  # each file's size and ETag

    def url(self, path: str) -> str:
        return path if "://" in path else f"{self.settings.base_url}/{path}"

    def get(self, path: str, start: int = 0, stop: int | None = None) -> bytes:
        return b"".join(self.blocks(path, start, stop))

    def size(self, path: str) -> int:
        url = self.url(path)
        if url not in self._seen or self._seen[url][0] is None:
            self.get(path, 0, 1)
        return self._seen[url][0] or 0

    def blocks(self, path: str, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        """Every byte from `start` to `stop` or the end, or an error. Tries count only while no byte comes."""
        url, failures = self.url(path), 0
        fetch = self._over_http if url.startswith(("http://", "https://")) else self._from_store
        while True:
            try:
                for block in fetch(url, start, stop):
                    start, failures = start + len(block), 0
                    self.received += len(block)
                    yield block
                return
            except _Setback as setback:
                failures += 1
                if failures >= self.settings.tries:
                    raise Unavailable(f"{url}: {setback}, {failures} times in a row.") from None
                pause = min(self.settings.pause * _GROWTH ** min(failures - 1, 100), _LONGEST_PAUSE)
                self._ready = max(self._ready, time.monotonic() + max(pause * random.uniform(1, 1.5), setback.asked))

    def _take_turn(self) -> None:
        time.sleep(max(self._ready - time.monotonic(), 0))
        self._ready = time.monotonic() + self._interval
        self.requests += 1

    def _over_http(self, url: str, start: int, stop: int | None) -> Iterator[bytes]:
        ranged = bool(start or stop)
        headers = {"Range": f"bytes={start}-{stop - 1 if stop else ''}"} if ranged else {}
        self._take_turn()
        try:
            with self._session.get(url, headers=headers, stream=True, timeout=_TIMEOUT) as answer:
                end = self._end_of(answer, url, start if ranged else None)
                end = end if stop is None else stop
                while block := answer.raw.read1(_BLOCK, decode_content=False):
                    yield block[: None if end is None else max(end - start, 0)]
                    start += len(block)
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise _Setback(f"the connection failed ({type(error).__name__})") from None
        if end is not None and start < end:
            raise _Setback("the body was short")

    def _end_of(self, answer: requests.Response, url: str, start: int | None) -> int | None:
        """The file's size, or None if chunked framing is to mark its end. Raises unless this is what was asked for."""
        status, headers = answer.status_code, answer.headers
        if status in (401, 403):
            raise Blocked(f"{url}: HTTP {status}.")
        if status in _PASSING or status >= 500:
            raise _Setback(f"HTTP {status}", _retry_after(headers.get("Retry-After")))
        if status not in (200, 206):
            raise Unavailable(f"{url}: HTTP {status}.", missing=status == 404)
        if start is None and status == 200:
            size = int(headers["Content-Length"]) if headers.get("Content-Length", "").isdecimal() else None
            if size is None and not answer.raw.chunked:
                raise _Setback("the answer had no length, so a cut could not be told from its end")
        elif status == 206 and (sent := _RANGE.fullmatch(headers.get("Content-Range", ""))) and int(sent[1]) == start:
            size = int(sent[2])
        else:
            raise _Setback(f"HTTP {status} with other bytes than were asked for")
        now = (size, headers.get("ETag"))
        if any(old and new and old != new for old, new in zip(self._seen.get(url, now), now, strict=True)):
            raise Unavailable(f"{url} changed while it was read.")
        self._seen[url] = now
        return size

    def _from_store(self, url: str, start: int, stop: int | None) -> Iterator[bytes]:
        """S3 and the like, whose own clients back off and check lengths too."""
        system, path = fsspec.url_to_fs(url)
        try:
            if url not in self._seen:
                self._take_turn()
                self._seen[url] = (system.size(path), None)
            end = stop or self._seen[url][0] or 0
            for at in range(start, end, _STORE_BLOCK):
                self._take_turn()
                block = system.cat_file(path, start=at, end=min(at + _STORE_BLOCK, end))
                if len(block) != min(_STORE_BLOCK, end - at):
                    raise _Setback("the body was short")
                yield block
        except PermissionError:
            raise Blocked(f"{url}: access is denied. Common Crawl's bucket needs AWS credentials.") from None
        except FileNotFoundError:
            raise Unavailable(f"{url} does not exist.", missing=True) from None
        except OSError as error:
            raise _Setback(str(error.strerror or error)) from None


def _retry_after(header: str | None) -> float:
    """It is in seconds, or a date."""
    try:
        return min(urllib3.Retry().parse_retry_after(header), _LONGEST_ASKED) if header else 0
    except urllib3.exceptions.InvalidHeader:
        return 0
