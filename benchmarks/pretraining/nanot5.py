"""The peer for time: transformers' T5 v1.1, trained by nanoT5's recipe, and the judge of both sides' models."""

import math
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from benchmarks.pretraining.runs import GPU
from pipeline.tokens.vocabulary import EOS, PAD
from training.data.examples import Data
from training.objectives.example import IGNORED, Piece
from training.recipe import Recipe

DEVICE = "cuda" if GPU else "cpu"
_WARM_UP, _LAST_RATE = 10_000 / 65_536, 1e-5
# Settings are chosen on some held-out examples, and results come from others.
FOR_TUNING, FOR_RESULTS = range(2256, 3756), range(256, 2256)


def _tensors(pieces: list[Piece]) -> dict[str, torch.Tensor]:
    def padded(arrays: list, fill: int) -> torch.Tensor:
        return torch.nn.utils.rnn.pad_sequence(list(map(torch.from_numpy, arrays)), True, fill).to(DEVICE)

    return {
        "input_ids": padded([p.encoder for p in pieces], PAD),
        "labels": padded([p.labels for p in pieces], IGNORED),
    }


def _joined(pieces: list[Piece]) -> Piece:
    """nanoT5 lays documents end to end and lets attention cross, so it has no padding to speak of either."""
    return Piece(*map(np.concatenate, zip(*pieces, strict=True)))


@torch.no_grad()
def judged(model, recipe: Recipe, shards: Path, numbers: range) -> float:
    """The loss on held-out examples, each of one document, in fp32."""
    examples, model = Data(recipe, shards, []).held_out, model.to(DEVICE).float().eval()
    whole = (examples[number].pieces[0] for number in numbers)
    pieces = [piece for piece in whole if len(piece.encoder) == recipe.data.length]
    batches = [_tensors(pieces[at : at + 32]) for at in range(0, len(pieces), 32)]
    counts = [(batch["labels"] != IGNORED).sum().item() for batch in batches]
    return sum(model(**batch).loss.item() * n for batch, n in zip(batches, counts, strict=True)) / sum(counts)


def trained(recipe: Recipe, shards: Path) -> tuple[Any, float]:
    """The model and its seconds. From the recipe come the shape, the examples, the steps, the rate and the seed."""
    data, depth, schedule, size = (
        Data(recipe, shards, []),
        recipe.schedule.stages[-1],
        recipe.schedule,
        recipe.data.batch,
    )
    config = transformers.T5Config(
        vocab_size=data.vocabulary_size,
        d_model=recipe.model.hidden,
        d_kv=recipe.model.hidden // recipe.model.heads,
        d_ff=recipe.model.feed_forward,
        num_heads=recipe.model.heads,
        num_layers=depth.encoder,
        num_decoder_layers=depth.decoder,
        feed_forward_proj="gated-gelu",
        dropout_rate=0.0,
        use_cache=False,
        pad_token_id=PAD,
        eos_token_id=EOS,
        decoder_start_token_id=PAD,
        attn_implementation="sdpa" if GPU else "eager",  # the faster on each
    )
    torch.manual_seed(recipe.seed)
    model = transformers.T5ForConditionalGeneration(config).to(DEVICE)
    weights = list(model.parameters())
    optimiser = torch.optim.AdamW([{"params": [weight]} for weight in weights], eps=1e-6, weight_decay=0, fused=True)
    warm, started = _WARM_UP * schedule.steps, time.monotonic()
    for step in range(schedule.steps):
        cosine = (1 + math.cos(math.pi * (step - warm) / (schedule.steps - warm))) / 2
        rate = schedule.learning_rate * (0.5 + 0.5 * step / warm if step < warm else cosine) + _LAST_RATE
        scales = torch.stack([weight.detach().norm() / weight.numel() ** 0.5 for weight in weights]).clamp(min=1e-3)
        for group, scale in zip(optimiser.param_groups, scales.tolist(), strict=True):
            group["lr"] = rate * scale
        batch = _tensors([_joined(data.train[step * size + row].pieces) for row in range(size)])
        with torch.autocast(DEVICE, torch.bfloat16, enabled=GPU):
            model(**batch).loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
        optimiser.zero_grad()
    return model, time.monotonic() - started
