"""Models that the user names: by a hub's name, a folder, or an address in an object store."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from upath import UPath

from pipeline.errors import UsageError
from pipeline.workspace.storage import Place, checksum, copy, sizes_under


def folder_of(name: str) -> Place | None:
    """None for what can only be a hub's name. The folder of a run, or of `finetune`, stands for the `hf/` in it."""
    if not name.strip():
        raise UsageError("The model's name is empty.")
    folder = UPath(name) if "://" in name else Path(name).expanduser().absolute()
    if found := next((one for one in (folder / "hf", folder) if (one / "config.json").exists()), None):
        return found
    if folder.exists():
        raise UsageError(f"{name} is no model: it has neither config.json nor a finished hf/.")
    if name.startswith((".", "/", "~")) or name.count("/") > 1:
        raise UsageError(f"There is no folder {name}.")
    return None


@contextmanager
def located(name: str) -> Iterator[str]:
    """Yield what transformers can load."""
    folder = folder_of(name)
    if folder is None or "://" not in name:
        yield str(folder or name)
    else:
        with tempfile.TemporaryDirectory(prefix="wenmai-") as scratch:
            for file in sizes_under(folder):
                copy(folder / file, Path(scratch, file))
            yield scratch


def identity(source: str) -> Any:
    """What tells this model from another of the same name: the hub's commit, or the folder's files."""
    import transformers

    if Path(source).is_dir():
        return {path.name: checksum(path) for path in sorted(Path(source).iterdir()) if path.is_file()}
    return Path(transformers.utils.cached_file(source, "config.json")).parent.name  # the cache names it for the commit


@contextmanager
def loading(source: str, setting: str = "") -> Iterator[None]:
    """Makes one message of what transformers raises."""
    from safetensors import SafetensorError

    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise UsageError(f"{f'{setting}: cannot' if setting else 'Cannot'} load {source}. {cause}") from None
