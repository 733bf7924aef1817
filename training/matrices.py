"""Has torch multiply fp32 matrices with oneDNN on AMD's CPUs, where its usual library leaves AVX-512 unused."""

import warnings
from functools import cache, partial
from typing import Any

import torch

_ATTENTION = "_scaled_dot_product_flash_attention_for_cpu"
_MOST_ERROR = 1e-3  # of the trial product, which rounding to bf16 would pass by far


@cache
def use_fastest_library() -> Any:
    """For the whole process. torch asks oneDNN only if that may round to bf16, which it does only with Intel's AMX."""
    cpu = {} if torch.cuda.is_available() else torch.cpu.get_capabilities()
    if not cpu.get("avx512_f") or "AMD" not in cpu.get("cpu_name", ""):
        return None
    numbers = torch.linspace(-1, 1, 256 * 256).view(256, 256).mul(1e3).sin()
    exact = numbers @ numbers
    _ask_onednn(True)
    if (numbers @ numbers - exact).abs().max() > _MOST_ERROR:
        _ask_onednn(False)
        return None
    library = torch.library.Library("aten", "IMPL")  # whose kernels last as long as the cache holds it
    with warnings.catch_warnings(action="ignore"):  # on replacing a kernel
        for name in (_ATTENTION, f"{_ATTENTION}_backward"):
            kernel = partial(_without_onednn, torch.library.get_kernel(f"aten::{name}", "CPU"))
            library.impl(name, kernel, "CPU", with_keyset=True)
    return library


def _without_onednn(kernel: Any, *arguments: Any, **options: Any) -> Any:
    """Attention multiplies many small tiles, which oneDNN makes eight times slower."""
    _ask_onednn(False)
    try:
        return kernel.call_boxed(*arguments, **options)
    finally:
        _ask_onednn(True)


def _ask_onednn(wanted: bool) -> None:
    torch.backends.mkldnn.matmul.fp32_precision = "bf16" if wanted else "ieee"  # type: ignore[attr-defined]
