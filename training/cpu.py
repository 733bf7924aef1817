"""Lets the unmodified megatron-core run on a CPU, by pointing its uses of CUDA at the CPU.

It patches torch for the whole process, so only a training process with no GPU may call it.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch

_FACTORIES = ("tensor", "empty", "zeros", "ones", "full", "arange")


def pretend_cuda() -> None:
    cuda: Any = torch.cuda
    tensor: Any = torch.Tensor
    cuda.current_device = lambda: torch.device("cpu")
    cuda.synchronize = cuda.current_stream = lambda device=None: None
    cuda.is_current_stream_capturing = lambda: False
    tensor.cuda = lambda self, *args, **kwargs: self
    for name in _FACTORIES:
        setattr(torch, name, _on_cpu(getattr(torch, name)))

    # The optimiser tells a parameter's precision from the name of its CUDA type.
    type_of = torch.Tensor.type
    tensor.type = lambda self, *args, **kwargs: (
        type_of(self, *args, **kwargs) if args or kwargs else type_of(self).replace("torch.", "torch.cuda.")
    )

    from megatron.core.tensor_parallel import random

    cuda.manual_seed = torch.default_generator.manual_seed
    cuda.get_rng_state = random._get_cuda_rng_state = lambda *args, **kwargs: torch.get_rng_state()
    random._set_cuda_rng_state = lambda state, *args, **kwargs: torch.set_rng_state(state)


def _on_cpu(factory: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    @wraps(factory)
    def make(*args: Any, **kwargs: Any) -> torch.Tensor:
        if str(kwargs.get("device")).startswith("cuda"):
            kwargs["device"] = "cpu"
        return factory(*args, **kwargs)

    return make
