"""Puts sequences of like lengths together, so that little of a batch is padding."""

from collections.abc import Iterator


def groups(lengths: list[int], tokens: int) -> Iterator[list[int]]:
    """Of indices. With its padding a group has at most `tokens`, or else one sequence."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    start = 0
    while start < len(order):
        size = max(1, tokens // max(lengths[order[start]], 1))
        yield order[start : start + size]
        start += size
