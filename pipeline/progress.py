"""Logs and progress bars. Both go to standard error."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

log = logging.getLogger("wenmai")
console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)

SECONDS_BETWEEN_LINES = 20


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        console.print(("warning: " if warning else "") + record.getMessage(), style="yellow" if warning else None)


def log_to_console() -> None:
    """For Wenmai's own processes. Under Airflow the task's log takes the messages instead."""
    log.handlers = [_ConsoleHandler()]
    log.setLevel(logging.INFO)
    log.propagate = False


def in_words(size: float) -> str:
    power = sum(size >= 1000**n for n in (3, 4))
    return f"{size / 1000 ** (power + 2):,.1f} {('MB', 'GB', 'TB')[power]}"


@contextmanager
def bar(label: str, total: int, done: int = 0, even: bool = True) -> Iterator[Callable[..., None]]:
    """Yield `update(done, note, [new total])`. A terminal shows a bar, and a log file gets a line now and then.

    The bar tells the time left only if the work is `even`.
    """
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=12),
        MofNCompleteColumn(),
        *[TimeRemainingColumn(compact=True)] * even,
        TextColumn("{task.fields[note]}", markup=False),
    )
    last_line = time.monotonic()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(label, total=total, completed=done, note="")

        def update(done: int, note: str, total: int = total) -> None:
            nonlocal last_line
            progress.update(task, total=total, completed=done, note=note)
            if not console.is_terminal and time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                log.info("%s: %d/%d %s", label, done, total, note)

        yield update
