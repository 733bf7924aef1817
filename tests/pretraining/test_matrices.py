import subprocess
import sys

CHECK = """
import torch, torch.nn.functional as F
from training.matrices import use_fastest_library

def gradient(dtype):
    torch.manual_seed(0)
    states, weight = torch.randn(4, 2, 64, 64).to(dtype), (torch.randn(64, 64) / 8).to(dtype).requires_grad_()
    mixed = states @ weight
    F.scaled_dot_product_attention(mixed, mixed, mixed, is_causal=True).square().sum().backward()
    return weight.grad.double()

use_fastest_library()
setting, exact = torch.backends.mkldnn.matmul.fp32_precision, gradient(torch.float64)
assert (gradient(torch.float32) - exact).norm() < 1e-5 * exact.norm()
assert torch.backends.mkldnn.matmul.fp32_precision == setting
"""


def test_the_fastest_library_keeps_the_precision_of_fp32():
    subprocess.run([sys.executable, "-c", CHECK], check=True)
