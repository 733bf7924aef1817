"""Log probabilities under any transformers causal model, for short windows of text."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

# Logits in a batch. On a CPU they are few enough to stay in its cache.
_MOST_LOGITS = {"cpu": 1 << 21, "cuda": 1 << 28}
# An unknown-token stands for any of this many characters. Without the charge, rare and garbled text would look easy.
_UNKNOWN_CHARACTERS = 20_000
_IGNORED = -100


@dataclass(frozen=True)
class Gpt:
    model: Any
    tokenizer: Any

    def losses(self, pieces: list[str]) -> np.ndarray:
        """The negative log probability of each piece, read as the start of a document.

        A piece with more tokens than the model's context is read in several stretches.
        """
        import torch

        tokenizer, config = self.tokenizer, self.model.config.get_text_config()
        openers = (tokenizer.bos_token_id, tokenizer.cls_token_id, tokenizer.eos_token_id, tokenizer.pad_token_id, 0)
        start = next(token for token in openers if token is not None)
        encoded = tokenizer(pieces, add_special_tokens=False, split_special_tokens=True, verbose=False)["input_ids"]
        context = getattr(config, "max_position_embeddings", None) or sys.maxsize
        owners = [piece for piece, ids in enumerate(encoded) for _ in range(0, len(ids), context)]
        rows = [ids[at : at + context] for ids in encoded for at in range(0, len(ids), context)]
        lengths = np.array([len(row) for row in rows], int)

        unknown = tokenizer.unk_token_id
        losses = np.array([row.count(unknown) for row in rows]) * math.log(_UNKNOWN_CHARACTERS)
        with torch.inference_mode():
            for chosen in _batches(lengths, _MOST_LOGITS[self.model.device.type] // config.vocab_size):
                labels = np.full((len(chosen), lengths[chosen].max()), _IGNORED)
                for padded, row in zip(labels, chosen, strict=True):
                    padded[: lengths[row]] = rows[row]
                # Padding comes last, where a causal model cannot see it, so no mask is needed.
                ids = np.insert(labels[:, :-1].clip(0), 0, start, axis=1)
                logits = self.model(torch.from_numpy(ids).to(self.model.device), use_cache=False).logits
                wanted = torch.from_numpy(labels).to(self.model.device).flatten()
                loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), wanted, reduction="none")
                losses[chosen] += loss.view(len(chosen), -1).sum(dim=1).cpu().numpy()
        return np.bincount(owners, losses, len(pieces))


@lru_cache(maxsize=1)
def load(folder: Path, precision: str = "auto", gpu: int = 0) -> Gpt:
    """`auto` is bf16 wherever the hardware has it. Emulated on other CPUs, it is several times slower than fp32."""
    import torch
    import transformers

    device = f"cuda:{gpu % torch.cuda.device_count()}" if torch.cuda.is_available() else "cpu"
    native = torch.cpu._is_avx512_bf16_supported() if device == "cpu" else torch.cuda.is_bf16_supported(False)
    dtype = torch.bfloat16 if precision == "bf16" or (precision == "auto" and native) else torch.float32
    transformers.logging.disable_progress_bar()
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, trust_remote_code=False)
    return Gpt(model.to(device).eval(), transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False))


def _batches(lengths: np.ndarray, most_tokens: int) -> Iterator[np.ndarray]:
    """Rows of like length, so that a batch has little padding."""
    order = (-lengths).argsort(kind="stable")
    while len(order):
        size = max(1, most_tokens // lengths[order[0]])
        yield order[:size]
        order = order[size:]
