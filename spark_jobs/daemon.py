"""Starts the executors' Python workers, in place of `pyspark.daemon`.

Spark collects garbage after every task. With numba or torch imported that costs more than a small task does, so the
objects that imports make are put out of the collector's reach.
"""

import gc
import runpy
import sys

_modules_seen = 0


def _freeze_imports(phase: str, info: dict[str, int]) -> None:
    global _modules_seen
    if phase == "stop" and info["generation"] == 2 and len(sys.modules) != _modules_seen:
        _modules_seen = len(sys.modules)
        gc.freeze()


if __name__ == "__main__":
    gc.set_threshold(20_000)
    gc.callbacks.append(_freeze_imports)
    runpy.run_module("pyspark.daemon", run_name="__main__")
