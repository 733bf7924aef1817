"""Has torch multiply fp32 matrices with oneDNN on AMD's CPUs, where its usual library leaves AVX-512 unused."""

import warnings
from functools import cache, partial
from typing import Any

import torch

_ATTENTION = "_scaled_dot_product_flash_attention_for_cpu"
_MOST_ERROR = 1e-3  # fp32 stays a hundred times under it, and bf16 as far over


@cache
def use_fastest_library() -> Any:
    """For the whole process. torch asks oneDNN only if that may round to bf16, which it does only with Intel's AMX."""
    cpu, matmul = {} if torch.cuda.is_available() else torch.cpu.get_capabilities(), torch.backends.mkldnn.matmul
    if not cpu.get("avx512_f") or "AMD" not in cpu.get("cpu_name", ""):
        return None
    numbers = torch.linspace(-1, 1, 256 * 256).view(256, 256).mul(1e3).sin()
    exact, matmul.fp32_precision = numbers @ numbers, "bf16"
    if (numbers @ numbers - exact).abs().max() > _MOST_ERROR:
        matmul.fp32_precision = "ieee"
        return None
    library = torch.library.Library("aten", "IMPL")  # whose kernels last as long as the cache holds it
    with warnings.catch_warnings(action="ignore"):  # on replacing a kernel
        for name in (_ATTENTION, f"{_ATTENTION}_backward"):
            kernel = partial(_without_onednn, torch.library.get_kernel(f"aten::{name}", "CPU"))
            library.impl(name, kernel, "CPU", with_keyset=True)
    return library


def _without_onednn(kernel: Any, *arguments: Any, **options: Any) -> Any:
    """Attention multiplies many small tiles, which oneDNN makes eight times slower."""
    torch.backends.mkldnn.matmul.fp32_precision = "ieee"
    try:
        return kernel.call_boxed(*arguments, **options)
    finally:
        torch.backends.mkldnn.matmul.fp32_precision = "bf16"
