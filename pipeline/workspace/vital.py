"""The few JSON files that nothing could rebuild. Each is stored twice, the second time under a hidden name."""

import json
from collections.abc import Callable
from typing import Any

from pipeline.progress import log
from pipeline.workspace.storage import Place, copy, delete, read_bytes, read_json, read_manifest, write_json


def spare_of(path: Place) -> Place:
    return path.with_name(f".{path.name}")


def write(path: Place, value: Any) -> None:
    write_json(spare_of(path), value)
    write_json(path, value)


def read(path: Place, parse: Callable[[bytes], Any] = json.loads) -> Any:
    """None if neither copy is there. Raises if the only copies are damaged."""
    try:
        return parse(read_bytes(path))
    except FileNotFoundError, NotADirectoryError, ValueError:
        return read_json(spare_of(path), parse) or read_json(path, parse)


def exists(path: Place) -> bool:
    return path.is_file() or spare_of(path).is_file()


def mend(path: Place) -> None:
    """Make a lost copy again from the other. The caller holds the lock."""
    for lost, other in ((path, spare_of(path)), (spare_of(path), path)):
        if read_manifest(lost) is None and read_manifest(other) is not None:
            log.warning("%s is missing or cut short, and is restored from its copy.", lost)
            copy(other, lost)


def forget(path: Place) -> None:
    delete(spare_of(path))
    delete(path)
