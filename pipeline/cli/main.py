"""The entry point. Each command imports its work only when called, so that `--help` answers at once."""

import signal
import sys
from contextlib import suppress

import typer

from pipeline.cli import corpus_commands, model_commands
from pipeline.errors import WenmaiError
from pipeline.startup import collect_less

app = typer.Typer(
    help="From web crawls to a clean Chinese corpus, and from that corpus to trained models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(corpus_commands.app)
app.add_typer(model_commands.app)

_INTERRUPTED = 130  # the status that typer ends with


def main() -> None:
    collect_less()
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]  # whatever the locale
    with suppress(ValueError):  # outside the main thread
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except SystemExit as stop:
        if stop.code != _INTERRUPTED:
            raise
        print("error: Interrupted.", file=sys.stderr)
        sys.exit(1)
    except Exception as error:
        # botocore has its own classes for a store that cannot be reached, and is slow to import.
        if not isinstance(error, WenmaiError | OSError) and type(error).__module__ != "botocore.exceptions":
            raise
        about_file = isinstance(error, OSError) and error.filename and f"{error.filename}: {error.strerror}."
        print(f"error: {about_file or error}", file=sys.stderr)
        sys.exit(getattr(error, "exit_status", 1))
