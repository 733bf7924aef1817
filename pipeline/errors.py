"""Failures that are expected, and so are shown as one message with no traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class WenmaiError(Exception):
    """Work could not be done. The message names the cause and, where there is one, the remedy."""

    exit_status = 1


class UsageError(WenmaiError):
    """A mistake in the call."""

    exit_status = 2


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise WenmaiError("Interrupted. Finished work is kept: run the same command to go on.") from None


class Busy(WenmaiError):
    def __init__(self, folder: object, owner: str = "") -> None:
        super().__init__(f"Another job{owner and f', {owner},'} is writing to {folder}. Try again when it has ended.")
