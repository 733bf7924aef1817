"""Files in a folder or an object store: writes that happen whole or not at all, and the hashes that name them."""

import hashlib
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from upath import UPath

from pipeline.errors import UsageError, WenmaiError

Place = Path | UPath  # a UPath is always in an object store
Files = Mapping[str, Mapping[str, Any]]  # as manifests list them: by name, what `describe` returned

MANIFEST = "manifest.json"
UNFINISHED = ".tmp"
_REQUESTS_AT_ONCE = 16
_FEW_FILES = 4  # for more, an object store is asked for one listing


def fingerprint(*ingredients: Any) -> str:
    return hashlib.sha256(json.dumps(ingredients, sort_keys=True).encode()).hexdigest()[:16]


def checksum(path: Place) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def checksums(paths: Iterable[str], section: str) -> list[str]:
    """Of local files that a section of the settings names."""
    try:
        return [checksum(Path(path)) for path in paths]
    except OSError as error:
        raise UsageError(f"The {section}'s settings name {error.filename}, which cannot be read as a file.") from None


def describe(path: Place) -> dict[str, Any]:
    return {"bytes": size_of(path), "sha256": checksum(path)}


def size_of(path: Place) -> int | None:
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return None


def damaged(folder: Place, files: Files) -> list[str]:
    """The listed files that are missing, or have another size than was recorded."""
    listing = sizes_under(folder) if len(files) > _FEW_FILES and not isinstance(folder, Path) else None
    sizes = {name: size_of(folder / name) for name in files} if listing is None else listing
    return [name for name, entry in files.items() if sizes.get(name) != entry["bytes"]]


def at_once[Item, Value](work: Callable[[Item], Value], items: Sequence[Item], near: Place) -> list[Value]:
    """`work` on each item. An object store takes long to answer, and is asked many things at a time."""
    if isinstance(near, Path) or len(items) < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(work, items))


@contextmanager
def replacing(path: Place) -> Iterator[Path]:
    """Yield a temporary local path, which takes the place of `path` if the block succeeds."""
    if not isinstance(path, Path):
        with tempfile.TemporaryDirectory(prefix="wenmai-") as scratch:
            yield Path(scratch, path.name)
            copy(Path(scratch, path.name), path)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{UNFINISHED}")
    try:
        yield temporary
        with temporary.open("rb") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_json(path: Place, value: Any) -> None:
    with replacing(path) as temporary:
        temporary.write_text(json.dumps(value, ensure_ascii=False, indent=1) + "\n", "utf-8")


def read_bytes(path: Place) -> bytes:
    """In one request, so that the file may be replaced meanwhile."""
    return path.read_bytes() if isinstance(path, Path) else path.fs.cat_file(path.path, max_concurrency=1)


def read_json(path: Place, parse: Callable[[bytes], Any] = json.loads) -> Any:
    """The file's value, or None if there is no such file."""
    try:
        return parse(read_bytes(path))
    except FileNotFoundError, NotADirectoryError:
        return None
    except ValueError as error:
        raise WenmaiError(f"{path} is damaged: {str(error).splitlines()[0]}.") from None


def read_manifest(path: Place) -> Any:
    """For output that can be made again: a manifest that is cut short counts as none."""
    with suppress(WenmaiError):
        return read_json(path)


def read_json_lines(path: Place) -> list[Any]:
    """Empty if there is no such file. A last line that is still being written is left out."""
    return [json.loads(line) for line in read_bytes(path).split(b"\n")[:-1]] if path.exists() else []


def names_in(folder: Place) -> list[str]:
    """Sorted, and empty if there is no such folder."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return sorted(path.name for path in folder.iterdir())
    return []


def sizes_under(folder: Place) -> dict[str, int]:
    """Every file at any depth, by its path from `folder`."""
    if isinstance(folder, Path):
        return {str(p.relative_to(folder)): p.stat().st_size for p in sorted(folder.rglob("*")) if p.is_file()}
    found = folder.fs.find(folder.path, detail=True)
    return {name.removeprefix(f"{folder.path}/"): info["size"] for name, info in found.items()}


def copy(source: Place, target: Place) -> None:
    if not isinstance(target, Path):
        if isinstance(source, Path):
            target.fs.put_file(str(source), target.path)
        else:
            target.fs.cp_file(source.path, target.path)
        return
    with replacing(target) as temporary:
        if isinstance(source, Path):
            shutil.copyfile(source, temporary)
        else:
            source.fs.get_file(source.path, str(temporary))


def share(source: Place, target: Place) -> None:
    """Give a file a second name: a hard link where the file system has them, or else a copy made by the server."""
    if isinstance(source, Path) and isinstance(target, Path):
        with suppress(OSError), replacing(target) as temporary:
            temporary.hardlink_to(source)
        if target.exists() and target.samefile(source):
            return
    copy(source, target)


def delete(path: Place) -> None:
    """A file, or a folder with all that it holds. It need not exist."""
    if not isinstance(path, Path):
        at_once(path.fs.rm_file, path.fs.find(path.path), path)
    elif path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def clear(folder: Path) -> None:
    """Make `folder` exist and be empty."""
    delete(folder)
    folder.mkdir(parents=True)
