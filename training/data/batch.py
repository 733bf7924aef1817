"""Examples packed into tensors, a sequence for each."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipeline.tokens.vocabulary import PAD
from training.objectives.example import IGNORED, Example

_PADDING = -1  # the document of padding. In the encoder it has to differ from every real one
_MULTIPLE = 8  # of the decoder's length, which suits matrix units


class Batch(NamedTuple):
    """Tensors are [sequence, batch]."""

    encoder: Tensor
    decoder: Tensor
    encoder_documents: Tensor  # which of its sequence's pieces each token belongs to
    decoder_documents: Tensor
    labelled: Tensor  # the decoder's positions that have a label, flattened
    labels: Tensor  # for each of those
    used: int


def pack(examples: list[Example], encoder_length: int, tensor_parallel: int) -> Batch:
    """The decoder is no longer than these examples need."""
    multiple = math.lcm(_MULTIPLE, tensor_parallel)
    longest = max(1, *(sum(len(piece.decoder) for piece in example.pieces) for example in examples))
    encoder, decoder = (
        np.full((length, len(examples)), PAD) for length in (encoder_length, -(-longest // multiple) * multiple)
    )
    encoder_documents, decoder_documents = np.full_like(encoder, _PADDING), np.full_like(decoder, _PADDING)
    labels = np.full_like(decoder, IGNORED)
    for row, example in enumerate(examples):
        read = written = slice(0)
        for document, piece in enumerate(example.pieces):
            read = slice(read.stop, read.stop + len(piece.encoder))
            written = slice(written.stop, written.stop + len(piece.decoder))
            encoder[read, row], encoder_documents[read, row] = piece.encoder, document
            decoder[written, row], labels[written, row] = piece.decoder, piece.labels
            decoder_documents[written.start :, row] = document  # to the end, so that padding has something to attend to
    labelled = np.flatnonzero(labels != IGNORED)
    arrays = encoder, decoder, encoder_documents, decoder_documents, labelled, labels.ravel()[labelled]
    return Batch._make([*map(torch.from_numpy, arrays), sum(example.used for example in examples)])
