"""`doctor`: checks what a run needs, and says how to mend what is missing."""

import os
import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name

from pipeline.cli.output import printable
from pipeline.errors import WenmaiError
from pipeline.extras import require
from pipeline.graph import JAVA, PROBE
from pipeline.job import Job
from pipeline.progress import in_words
from pipeline.workspace.storage import delete, read_bytes

_LEAST_FREE = 5e9


def doctor(job: Job) -> None:
    require("corpus")
    checks: dict[str, Callable[[Job], str]] = {
        "Java": resolve_name(JAVA),
        "Spark": resolve_name(PROBE),
        "storage": _storage,
        "disk": _disk,
        "GPUs": _gpus,
    }
    failed: list[str] = []
    for name, check in checks.items():
        try:
            state, words = ("skipped", "It needs Java.") if name == "Spark" and failed else ("ok", check(job))
        except WenmaiError as error:
            state, words = "FAILED", str(error)
            failed.append(name)
        print(f"{name:8} {state:8}", printable(words), flush=True)
    if failed:
        raise WenmaiError(f"To be mended: {', '.join(failed)}.")


def _nearest(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if folder.is_dir())


def _storage(job: Job) -> str:
    root = job.workspace.root
    if isinstance(root, Path):
        folder = _nearest(root)
        try:
            with tempfile.TemporaryDirectory(prefix=".wenmai-", dir=folder) as scratch:
                Path(scratch, "a").touch()
                os.link(Path(scratch, "a"), Path(scratch, "b"))
        except OSError as error:
            remedy = "Choose a folder that you can write to, on a file system with hard links."
            raise WenmaiError(f"{folder}: {error.strerror}. {remedy}") from None
        return f"{folder} can be written, and has hard links."
    probe = root / f".doctor-{uuid.uuid4().hex}"
    try:
        probe.fs.pipe_file(probe.path, b"first")
    except Exception as error:  # botocore has classes of its own
        remedy = "Check the bucket, AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        raise WenmaiError(f"Cannot write to {root}: {error}. {remedy}") from None
    with suppress(OSError):
        probe.fs.pipe_file(probe.path, b"second", mode="create")
    kept = read_bytes(probe)
    delete(probe)
    if kept != b"first":
        raise WenmaiError(f"{root} ignores If-None-Match, so it cannot hold a lock. Use a folder or another store.")
    return f"{root} can be written, and can hold a lock."


def _disk(job: Job) -> str:
    root, scratch = job.workspace.root, Path(tempfile.gettempdir())
    places = {scratch: "set TMPDIR to a larger disk"}
    places |= {_nearest(root): "run `wenmai prune`, or choose a larger disk"} if isinstance(root, Path) else {}
    free = {place: shutil.disk_usage(place).free for place in places}
    for place, remedy in places.items():
        if free[place] < _LEAST_FREE:
            raise WenmaiError(f"{place} has only {in_words(free[place])} free. Make room, or {remedy}.")
    return "Free: " + ", ".join(f"{in_words(size)} in {place}" for place, size in free.items()) + "."


def _gpus(job: Job) -> str:
    import torch

    if count := torch.cuda.device_count():
        return f"{count} of {torch.cuda.get_device_name(0)}."
    listed = shutil.which("nvidia-smi") and subprocess.run(["nvidia-smi", "-L"], capture_output=True, check=False)
    if listed and listed.stdout.startswith(b"GPU") and "CUDA_VISIBLE_DEVICES" not in os.environ:
        remedy = "Update the driver." if torch.version.cuda else "Install a build of torch for CUDA."
        raise WenmaiError(f"The machine has a GPU that torch {torch.__version__} cannot use. {remedy}")
    return "None. Training and scoring use the CPU."
