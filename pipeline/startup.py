"""Spares Wenmai's own processes work at their start that they have no use for."""

import atexit
import gc
import sys
import sysconfig
from pathlib import Path


class _NoPandas:
    @staticmethod
    def find_spec(name: str, *others: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def collect_less() -> None:
    """Collecting among the objects that imports create, above all at exit, takes a fifth of a short command's time."""
    gc.set_threshold(100_000)
    atexit.register(_leave_uncollected)


def _leave_uncollected() -> None:
    if "triton" not in sys.modules:  # which torch's build for GPUs imports, and which prints pages on what is not freed
        gc.freeze()


def keep_arrow_from_pandas() -> None:
    """Arrow looks for pandas once, at its first array, and imports it if it can. That adds half to a short command."""
    import pyarrow

    sys.meta_path.insert(0, _NoPandas)
    try:
        pyarrow.array([])
    finally:
        sys.meta_path.remove(_NoPandas)


def prefer_installed_pyspark() -> None:
    """Spark puts its zipped sources first on the path, and those are compiled anew in every process.

    Only a zip inside this Python's own pyspark is passed over, since only that is sure to be the same version.
    """
    own = str(Path(sysconfig.get_path("purelib"), "pyspark", "python", "lib").resolve())
    sys.path[:] = [entry for entry in sys.path if not str(Path(entry).resolve()).startswith(own)]
