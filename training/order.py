"""What the processes of a run are told, and the files through which they and their launcher signal to each other."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel

from training.layout import Layout

SCRATCH = "unfinished-"  # the start of a shared scratch folder's name, in the run's folder
_SILENCE = 30


class Order(BaseModel):
    run: Path
    layout: Layout
    last_stage: int
    scratch: Path
    blended: list[Path] = []  # the shards of the recipe's blend

    def worker(self) -> list[str]:
        return [sys.executable, "-P", "-m", "training.worker", self.model_dump_json()]

    @property
    def started(self) -> Path:
        """There once there can be steps to lose."""
        return self.scratch / "started"

    @property
    def stop(self) -> Path:
        """Asks for a checkpoint after this step, and no more steps."""
        return self.scratch / "stop"

    @property
    def error(self) -> Path:
        """The message of an expected failure."""
        return self.scratch / "error"

    @contextmanager
    def stopping_on_sigterm(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():  # which alone can be sent signals
            yield
            return
        before = signal.signal(signal.SIGTERM, lambda *_: self.stop.touch())
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, before)

    @contextmanager
    def beating(self) -> Iterator[None]:
        """A launcher that is killed outright cannot stop other machines. They stop when this does.

        It has a thread, because the launcher can spend minutes on uploading a checkpoint.
        """
        ended = threading.Event()

        def beat() -> None:
            while not ended.wait(0.5):
                with suppress(OSError):  # a shared file system can fail for a moment
                    (self.scratch / "heartbeat").write_text(str(time.time()))

        thread = threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def heartbeat(self) -> str | None:
        with suppress(FileNotFoundError):
            return (self.scratch / "heartbeat").read_text()
        return None

    def while_launcher_lives(self) -> Iterator[None]:
        beat, heard = self.heartbeat(), time.monotonic()
        while self.scratch.exists() and time.monotonic() - heard < _SILENCE:
            yield
            time.sleep(0.3)
            if (now := self.heartbeat()) != beat:
                beat, heard = now, time.monotonic()

    def environment(self) -> dict[str, str]:
        """The variables of a training process. The user's own win."""
        variables = {"CUDA_DEVICE_MAX_CONNECTIONS": "1", "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
        if self.layout.nodes == 1:
            variables |= dict.fromkeys(
                ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), "lo0" if sys.platform == "darwin" else "lo"
            )
        # By default idle OpenMP threads spin so long that sharing the cores with another job slows training ninefold.
        variables["GOMP_SPINCOUNT"] = "10000"
        if not self.layout.gpu:
            # Large tensors in glibc's heap leave gaps that add a third. Huge pages make mapping each one anew cheap.
            variables |= {"MALLOC_MMAP_THRESHOLD_": str(2 << 20), "MALLOC_TRIM_THRESHOLD_": str(64 << 20)}
            variables["THP_MEM_ALLOC_ENABLE"] = "1"
        if (neighbours := self.layout.processes // self.layout.nodes) > 1:
            variables["OMP_NUM_THREADS"] = str(max(1, (os.cpu_count() or 1) // neighbours))
        # Nothing here gains from torch.compile, which Megatron would otherwise run on its activation functions.
        return variables | {"TORCHDYNAMO_DISABLE": "1"} | os.environ
