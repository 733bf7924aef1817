"""Refuses work that needs an extra which is not installed. pyproject.toml says what each extra has."""

import shlex
import sys
from contextlib import suppress
from functools import cache
from typing import Literal

from pipeline.errors import UsageError

Extra = Literal["corpus", "train", "distill", "annotate"]


def require(extra: Extra) -> None:
    if lacking := _lacking(extra):
        names = ", ".join(lacking[:3]) + f" and {len(lacking) - 3} more" * (len(lacking) > 3)
        command = f"{shlex.quote(sys.executable)} -m pip install 'wenmai[{extra}]'"
        raise UsageError(f"This needs the extra `{extra}`, which brings {names}. Install it with: {command}")


@cache
def _lacking(extra: Extra) -> list[str]:
    from importlib import metadata  # `--help` has no time for these

    from packaging.requirements import Requirement

    with suppress(metadata.PackageNotFoundError):  # a checkout on PYTHONPATH has no extras
        wanted = map(Requirement, metadata.requires("wenmai") or [])
        names = {one.name for one in wanted if one.marker and one.marker.evaluate({"extra": extra})}
        return sorted(name for name in names if not any(metadata.distributions(name=name)))
    return []
