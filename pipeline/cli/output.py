"""Results, on standard output."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import orjson
from rich import box
from rich.console import Console
from rich.table import Table

from pipeline.errors import WenmaiError


def print_records(records: Iterable[dict[str, Any]]) -> None:
    for record in records:
        sys.stdout.buffer.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))
    sys.stdout.buffer.flush()


def printable(text: str | None) -> str:
    """Crawled text cannot send a terminal commands."""
    return "".join(character for character in text or "" if character.isprintable())


def confirm(question: str, yes: bool) -> None:
    if not yes:
        sys.stdout.flush()
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise WenmaiError("Not confirmed, so nothing was deleted. Answer y, or give --yes.")


def print_table(headers: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Numbers are set to the right. Text is never read as markup."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for i, header in enumerate(headers):
        numeric = any(isinstance(row[i], int | float) for row in rows)
        table.add_column(header, justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(f"{cell:,}" if isinstance(cell, int | float) else printable(cell) for cell in row))
    console = Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 200)
    console.print(table)
    console.print()
