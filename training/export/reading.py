"""A checkpoint's weights, outside Megatron."""

import warnings
from pathlib import Path

import torch
import torch.distributed.checkpoint as dcp

Weights = dict[str, torch.Tensor]


def read_weights(checkpoint: Path) -> Weights:
    """Whole tensors in fp32, whatever the layout that saved them."""
    with warnings.catch_warnings(action="ignore"):  # on there being no process group, and Megatron's on import
        stored = dcp.FileSystemReader(checkpoint).read_metadata().state_dict_metadata
        sizes = {name: getattr(entry, "size", None) for name, entry in stored.items()}
        weights = {
            name: torch.empty(size) for name, size in sizes.items() if size and not name.startswith("optimizer.")
        }
        dcp.load(weights, checkpoint_id=checkpoint, no_dist=True)
    return weights
