"""Joins this process to the others of its run, on a GPU or a CPU."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
import torch.distributed as dist

from training.cpu import pretend_cuda
from training.layout import Layout
from training.matrices import use_fastest_library


@contextmanager
def joined(layout: Layout, scratch: Path) -> Iterator[None]:
    rank = int(os.environ["RANK"])
    if layout.gpu:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    else:
        use_fastest_library()
        pretend_cuda()
    from megatron.core import parallel_state, tensor_parallel

    # A file, unlike the usual TCP store, listens on no interface. A requeued job needs a new one.
    store = dist.FileStore(str(scratch / f"rendezvous{os.environ.get('SLURM_RESTART_COUNT', '')}"), layout.processes)
    dist.init_process_group("nccl" if layout.gpu else "gloo", store=store, rank=rank, world_size=layout.processes)
    parallel_state.initialize_model_parallel(layout.tensor, layout.pipeline)
    tensor_parallel.model_parallel_cuda_manual_seed(0)
    yield
    dist.destroy_process_group()
