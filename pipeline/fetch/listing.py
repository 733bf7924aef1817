"""Expands files, folders, globs and URLs into a sorted list of sources."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from glob import has_magic
from pathlib import Path
from typing import Any

import fsspec
import xxhash
from fsspec.implementations.local import LocalFileSystem

from pipeline.errors import UsageError
from pipeline.progress import log
from pipeline.readers.kinds import KNOWN, kind_of, reporting
from pipeline.workspace.batches import Source

_VERSION_KEYS = ("ETag", "etag", "mtime", "LastModified", "updated")


def absolute(path: str) -> str:
    """The path in a form that means the same from any working directory."""
    system, bare = _locate(path)
    return bare if isinstance(system, LocalFileSystem) else path


def list_sources(paths: Iterable[str], *, warn: bool = True) -> list[Source]:
    """Each path must give at least one file of a known kind. Files of other kinds are named in a warning."""
    found: dict[str, Source] = {}
    for path in paths:
        sources = _expand(path)
        unknown = [source.uri for source in sources if kind_of(source.uri)[0] is None]
        if len(unknown) == len(sources):
            what = f"Cannot tell the kind of {_some(unknown)}" if unknown else f"{path} holds no files"
            raise UsageError(f"{what}. Wenmai reads {KNOWN}.")
        if unknown and warn:
            log.warning("Not read, because their kind is unknown: %s", _some(unknown))
        found |= {source.uri: source for source in sources if kind_of(source.uri)[0]}
    if warn and (empty := [uri for uri in found if is_empty(found[uri])]):
        log.warning("There is nothing in %s.", _some(empty))
    return [found[uri].model_copy(update={"index": index}) for index, uri in enumerate(sorted(found))]


def is_empty(source: Source) -> bool:
    return not source.size and "://" not in source.uri  # a server may tell no size


def as_it_is_now(source: Source) -> Source | None:
    system, path = fsspec.url_to_fs(source.uri)
    system.invalidate_cache(path)
    with suppress(FileNotFoundError):
        return _source(system, system.info(path))
    return None


def content_hash(source: Source) -> str | None:
    """Tells a local file that was changed from one that was only touched. A store's version does that itself."""
    if "://" in source.uri:
        return None
    with reporting(source.uri), Path(source.uri).open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def _locate(path: str) -> tuple[Any, str]:
    if not path.strip():
        raise UsageError("A path is empty.")
    try:
        system, bare = fsspec.url_to_fs(path)
    except (ImportError, ValueError) as error:
        raise UsageError(f"Cannot open {path}: {error}.") from None
    if isinstance(system, LocalFileSystem):
        # One spelling for each file, so that it is not added twice. A linked file keeps the name that tells its kind.
        local = Path(bare)
        bare = str(local.resolve() if local.is_dir() else local.parent.resolve() / local.name)
    return system, bare


def _expand(path: str) -> list[Source]:
    system, bare = _locate(path)
    system.invalidate_cache()
    # A name that exists is taken as it is, even if it has brackets in it.
    roots = [bare] if system.exists(bare) else system.glob(bare) if has_magic(bare) else []
    if not roots:
        raise UsageError(f"There is no file or folder {path}.")
    sources = []
    for root in roots:
        info = system.info(root)
        if info["type"] != "directory":
            sources.append(_source(system, info))
            continue
        for name, info in system.find(root, detail=True).items():
            if "/." not in name.removeprefix(root.rstrip("/")):  # hidden files and folders are not input
                if info["type"] == "file" or not system.isdir(name):
                    sources.append(_source(system, info if info["type"] == "file" else system.info(name)))
                else:  # a link to a folder
                    sources += _expand(system.unstrip_protocol(name))
    return sources


def _source(system: Any, info: dict[str, Any]) -> Source:
    uri = info["name"] if isinstance(system, LocalFileSystem) else system.unstrip_protocol(info["name"])
    version = next((info[key] for key in _VERSION_KEYS if key in info), "")
    if isinstance(system, LocalFileSystem):  # a program can set the time of modification back, but not this one
        version = f"{version} {info['created']}"
    return Source(uri=uri, size=info["size"] or 0, version=str(version))


def _some(names: list[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
