"""In a shuffle a document is known by its address: its part's position among all parts, and its row."""

from collections.abc import Iterator

import numpy as np


def address(position: int, rows: np.ndarray) -> np.ndarray:
    return position << 32 | rows


def part_of(addresses: np.ndarray) -> np.ndarray:
    return addresses >> 32


def row_of(addresses: np.ndarray) -> np.ndarray:
    return addresses & 0xFFFFFFFF


def split(rows: np.ndarray, destinations: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """One block of rows for each destination."""
    order = destinations.argsort(kind="stable")
    targets, starts = np.unique(destinations[order], return_index=True)
    return zip(targets.tolist(), np.split(rows.take(order), starts[1:]), strict=False)


def by_part(rows: np.ndarray, column: str = "doc") -> dict[int, np.ndarray]:
    return dict(split(rows, part_of(rows[column])))
