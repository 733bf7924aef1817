"""Starts the executors' Python workers, in place of `pyspark.daemon`.

Spark collects garbage after every task. With numba or torch imported that costs more than a small task does, so the
objects that imports make are put out of the collector's reach.
"""

import gc
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

_modules_seen = 0


def _freeze_imports(phase: str, info: dict[str, int]) -> None:
    global _modules_seen
    if phase == "stop" and info["generation"] == 2 and len(sys.modules) != _modules_seen:
        _modules_seen = len(sys.modules)
        gc.freeze()


def _quietly(worker: Callable[..., int], *arguments: Any) -> int:
    """Spark hangs up on a worker that has been idle for a minute, which would then print a traceback."""
    try:
        return worker(*arguments)
    except BrokenPipeError:
        os._exit(1)  # before its file is collected, whose last flush would print another


if __name__ == "__main__":
    from pipeline.startup import keep_arrow_from_pandas, prefer_installed_pyspark

    prefer_installed_pyspark()
    keep_arrow_from_pandas()
    from pyspark import daemon

    gc.set_threshold(20_000)
    gc.callbacks.append(_freeze_imports)
    daemon.worker = partial(_quietly, daemon.worker)
    daemon.manager()
