"""A crawl's files as file objects. Nothing is stored."""

import io
import os
from collections.abc import Iterator

from pipeline.crawl.client import Client

_BEHIND = 2 << 20  # how far a stream can step back without another request


class Ranges(io.RawIOBase):
    """Each read is one request, as suits Parquet."""

    def __init__(self, client: Client, path: str) -> None:
        self._client, self._path, self._position = client, path, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        base = self._client.size(self._path) if whence == os.SEEK_END else self._position * whence
        self._position = base + offset
        return self._position

    def read(self, size: int = -1) -> bytes:
        data = self._read(size if size >= 0 else self._client.size(self._path)) if size else b""
        self._position += len(data)
        return data

    def _read(self, size: int) -> bytes:
        stop = min(self._position + size, self._client.size(self._path))
        return self._client.get(self._path, self._position, stop) if stop > self._position else b""


class Stream(Ranges):
    """One request for as long as reading goes forward, as suits an archive."""

    def __init__(self, client: Client, path: str) -> None:
        super().__init__(client, path)
        self._held, self._start = bytearray(), 0
        self._blocks: Iterator[bytes] = client.blocks(path)

    def _read(self, size: int) -> bytes:
        if self._position < self._start:
            self._held, self._start = bytearray(), self._position
            self._blocks = self._client.blocks(self._path, self._position)
        while self._start + len(self._held) < self._position + size and (block := next(self._blocks, None)) is not None:
            self._held += block
            if (spare := min(self._position - self._start, len(self._held)) - _BEHIND) > _BEHIND:
                del self._held[:spare]
                self._start += spare
        at = self._position - self._start
        return bytes(memoryview(self._held)[at : at + size])
