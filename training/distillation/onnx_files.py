"""Writes a slim BERT for ONNX Runtime, in fp32, int8 and int4. A dual one is an encoder and a matcher."""

import logging
import warnings
from collections.abc import Callable, Iterable
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from training.distillation.serving import INPUTS, MATCHED, PRECISIONS, file_of
from training.distillation.slim import Slim
from training.export.shipped.modeling_slim_bert import mean

_BLOCK = 64  # weights that share a scale in int4


class _Graph(nn.Module):
    def __init__(self, model: Slim, run: Callable[..., Tensor]) -> None:
        super().__init__()
        self.model, self.run = model, run

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.run(*inputs)


def write_onnx(model: Slim, folder: Path, precisions: Iterable[str] = PRECISIONS) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model = model if model.device.type == "cpu" else deepcopy(model).cpu()
    ids = torch.ones(2, 3, dtype=torch.long)
    text = dict.fromkeys(INPUTS, ("texts", "tokens"))

    def encode(ids: Tensor, real: Tensor, types: Tensor) -> Tensor:
        """Without interaction, one vector is all that has to be kept of a text."""
        states = model.shrinker(model.bert.states(ids, real, types)[-1])
        return states if model.config.interaction else mean(states, real)[:, None]

    def write(
        name: str, run: Callable[..., Tensor], example: tuple[Tensor, ...], axes: dict[str, Any], output: str
    ) -> None:
        sizes = {key: dict(enumerate(own)) for key, own in axes.items()} | {
            output: dict(enumerate(["rows", "kept"][: run(*example).dim() - 1]))
        }
        # The exporter that traces takes a tenth of the time of the newer one, and these graphs have no branches.
        with warnings.catch_warnings(action="ignore"):
            names: Any = {"input_names": list(axes), "output_names": [output], "dynamic_axes": sizes}
            torch.onnx.export(
                _Graph(model, run).eval(),
                example,
                file_of(folder, name, "fp32"),
                dynamo=False,
                opset_version=21,
                **names,
            )
        _keep_norms_apart(file_of(folder, name, "fp32"))
        for precision in set(precisions) - {"fp32"}:
            _quantise(file_of(folder, name, "fp32"), file_of(folder, name, precision), precision)

    if not model.config.dual:
        write("model", model.answer, (ids, ids + 0, ids * 0), text, "logits")
        return
    write("encoder", encode, (ids, ids + 0, ids * 0), text, "states")
    first, second = (torch.zeros(2, length, model.config.narrow()) for length in (3, 4))
    axes = dict(zip(MATCHED, [("queries", "m")] * 2 + [("documents", "n")] * 2, strict=True))
    write("matcher", model.match, (first, first[..., 0] + 1, second, second[..., 0] + 1), axes, "logits")


def _keep_norms_apart(path: Path) -> None:
    """ONNX Runtime would fuse an Add and the layer norm after it, into what is eight times slower on a CPU."""
    model = onnx.load(path)
    normalised = {node.input[0] for node in model.graph.node if node.op_type == "LayerNormalization"}
    for node in model.graph.node:
        if node.op_type == "Add" and node.output[0] in normalised:
            node.op_type = "Sum"
    onnx.save(model, path)


def _quantise(source: Path, target: Path, precision: str) -> None:
    from onnxruntime.quantization import QuantType, matmul_nbits_quantizer, quantize_dynamic

    before = logging.root.manager.disable
    logging.disable(logging.WARNING)  # a line for each matrix, on the root logger
    try:
        if precision == "int8":
            # Without VNNI an x86 CPU adds pairs of products in 16 bits, which full-range weights would overflow.
            quantize_dynamic(source, target, per_channel=True, reduce_range=True, weight_type=QuantType.QInt8)
        else:
            quantiser = matmul_nbits_quantizer.MatMulNBitsQuantizer(
                str(source),
                block_size=_BLOCK,
                is_symmetric=True,
                accuracy_level=4,
                op_types_to_quantize=("MatMul", "Gather"),
            )
            with np.errstate(invalid="ignore"):  # a block of zeros, such as padding's embedding
                quantiser.process()
            quantiser.model.save_model_to_file(str(target))
    finally:
        logging.disable(before)
