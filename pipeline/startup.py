"""Spares Wenmai's own processes an import that they have no use for."""

import sys


class _NoPandas:
    @staticmethod
    def find_spec(name: str, *others: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def keep_arrow_from_pandas() -> None:
    """Arrow looks for pandas once, at its first array, and imports it if it can. That adds half to a short command."""
    import pyarrow

    sys.meta_path.insert(0, _NoPandas)
    try:
        pyarrow.array([])
    finally:
        sys.meta_path.remove(_NoPandas)
