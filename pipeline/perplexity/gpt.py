"""Perplexity under the fitted GPT, on a bounded number of windows from across each document."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.text.chars import Chars, windows
from pipeline.tokens.encoding import Encoder
from pipeline.tokens.vocabulary import EOS, PAD

WINDOW = 64
_WINDOWS_IN_BATCH = {"cpu": 8, "cuda": 512}  # on a CPU, few enough for the logits to stay in its cache


@lru_cache(maxsize=1)
def _load(folder: Path) -> tuple[Any, Encoder]:
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return model.to("cuda" if torch.cuda.is_available() else "cpu").eval(), Encoder(folder)


def perplexity(folded: Chars, folder: Path, most_windows: int) -> np.ndarray:
    """For each text, per character, so that characters spelled in bytes count once."""
    found = [windows(codes, most_windows, WINDOW) for codes in folded.documents()]
    pieces = [piece for document in found for piece in document]
    owner = np.repeat(np.arange(len(found)), [len(document) for document in found])
    lengths = np.array([len(piece) for piece in pieces])
    losses = _losses(Chars(np.concatenate(pieces), np.concatenate([[0], np.cumsum(lengths)])), folder)
    return np.exp(np.bincount(owner, losses) / np.maximum(np.bincount(owner, lengths), 1))


def _losses(pieces: Chars, folder: Path) -> np.ndarray:
    """The negative log probability of each piece, read as the start of a document."""
    import torch

    model, encoder = _load(folder)
    tokens, lengths = encoder.encode(pieces)
    rows = np.split(tokens, np.cumsum(lengths)[:-1])
    order = lengths.argsort(kind="stable")
    size = _WINDOWS_IN_BATCH[model.device.type]
    losses = np.zeros(len(rows))
    with torch.inference_mode():
        for chosen in np.split(order, range(size, len(order), size)):
            batch = np.full((len(chosen), max(lengths[chosen].max(), 2)), PAD, np.int64)
            batch[:, 0] = EOS
            for padded, row in zip(batch, chosen, strict=True):
                padded[1 : lengths[row]] = rows[row][:-1]  # a window's end is not the document's
            ids = torch.from_numpy(batch).to(model.device)
            logits = model(ids[:, :-1], use_cache=False).logits.flatten(0, 1)
            loss = torch.nn.functional.cross_entropy(logits, ids[:, 1:].flatten(), ignore_index=PAD, reduction="none")
            losses[chosen] = loss.view(len(chosen), -1).sum(dim=1).cpu().numpy()
    return losses
