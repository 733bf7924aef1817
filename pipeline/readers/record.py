"""What every reader yields."""

from typing import NamedTuple


class Record(NamedTuple):
    """One input record. It has bytes to decode, or text, or a reason why it has neither."""

    url: str | None = None
    body: bytes | None = None
    html: bool = False
    text: str = ""
    title: str = ""
    reason: str | None = None
