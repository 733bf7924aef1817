"""Plain text, and the `<doc>` files of WikiExtractor."""

import re
from collections.abc import Iterator
from html import unescape
from typing import TextIO

from pipeline.readers.record import Record

WIKI_START = re.compile(r'\s*<doc id="[^"]*" (?:revid="[^"]*" )?url="([^"]*)" title="(.*)">\s*$', re.MULTILINE)


def read_text(file: TextIO, uri: str, limit: int) -> Iterator[Record]:
    """The file is one document. One that could pass the limit is cut at line ends into several."""
    piece = limit // 8
    text = file.read(piece) + file.readline(piece)
    yield Record(uri, text=text)
    while text := file.read(piece) + file.readline(piece):
        yield Record(uri, text=text)


def read_wiki(file: TextIO, limit: int) -> Iterator[Record]:
    opened: re.Match[str] | None = None
    lines: list[str] = []
    size = 0
    while line := file.readline(limit):
        if start := WIKI_START.match(line):
            if opened:
                yield Record(opened[1], reason="unreadable")
            opened, lines, size = start, [], 0
        elif opened and line.strip() == "</doc>":
            url, title, text = unescape(opened[1]), unescape(opened[2]), unescape("".join(lines)).lstrip()
            first, _, rest = text.partition("\n")
            text = rest if first.strip() == title else text  # the title is repeated as the first line
            yield Record(url, reason="too_large") if size > limit else Record(url, text=text, title=title)
            opened = None
        elif opened and (size := size + len(line.encode())) <= limit:
            lines.append(line)
    if opened:
        yield Record(opened[1], reason="unreadable")
