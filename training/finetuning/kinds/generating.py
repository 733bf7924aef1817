"""A target text from a source text. A model without an encoder continues the source after a separator."""

from typing import Any

import torch
import transformers
from tokenizers.models import WordPiece

from pipeline.tasks.example import Example
from training.finetuning.batches import IGNORED, Feature, outputs
from training.finetuning.units import spaced, unspaced

METRIC = "rouge_l"


def head(config: Any) -> Any:
    return transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM


def labels(train: list[Example]) -> list[str]:
    return []


def end_of(tokenizer: Any) -> int:
    return tokenizer.sep_token_id if tokenizer.eos_token_id is None else tokenizer.eos_token_id


def features(examples: list[Example], tokenizer: Any, config: Any) -> list[Feature]:
    targets = tokenizer(
        [e.gold for e in examples], add_special_tokens=False, truncation=True, max_length=_longest_target(tokenizer) - 1
    )
    found = []
    for source, ids in zip(_sources(examples, tokenizer, config), targets["input_ids"], strict=True):
        target = [*ids, end_of(tokenizer)]
        if config.is_encoder_decoder:
            found.append(_feature(source) | {"labels": target})
        else:
            found.append(_feature(source + target) | {"labels": [IGNORED] * len(source) + target})
    return found


def predict(model: Any, tokenizer: Any, examples: list[Example]) -> list[dict[str, Any]]:
    has_encoder = model.config.is_encoder_decoder
    longest = min(model.generation_config.max_new_tokens or 128, _longest_target(tokenizer))
    options = {"eos_token_id": end_of(tokenizer), "pad_token_id": tokenizer.pad_token_id, "do_sample": False}

    def read(batch: dict[str, torch.Tensor]) -> torch.Tensor:
        ids = model.generate(**batch, max_new_tokens=longest, **options)
        return ids if has_encoder else ids[:, batch["input_ids"].size(1) :]

    sources = [_feature(source) for source in _sources(examples, tokenizer, model.config)]
    rows = outputs(model, sources, read, "right" if has_encoder else "left")
    texts = [tokenizer.decode(row.tolist(), skip_special_tokens=True).strip() for row in rows]
    is_bert = isinstance(tokenizer.backend_tokenizer.model, WordPiece)
    return [{"target": unspaced(text) if is_bert else text} for text in texts]


def scores(examples: list[Example], predictions: list[dict[str, Any]]) -> dict[str, float]:
    from torchmetrics.functional.text import rouge_score, sacre_bleu_score

    written, wanted = [row["target"] for row in predictions], [[example.gold] for example in examples]
    keys = {"rouge_l": "rougeL", "rouge_1": "rouge1", "rouge_2": "rouge2"}
    rouge = rouge_score(written, wanted, normalizer=spaced, tokenizer=str.split, rouge_keys=tuple(keys.values()))
    found = {name: float(rouge[f"{key}_fmeasure"]) for name, key in keys.items()}
    return found | {"bleu": float(sacre_bleu_score(written, wanted, tokenize="zh"))}


def _longest_target(tokenizer: Any) -> int:
    return tokenizer.model_max_length // 4


def _sources(examples: list[Example], tokenizer: Any, config: Any) -> list[list[int]]:
    texts, end = [example.text for example in examples], end_of(tokenizer)
    if config.is_encoder_decoder:
        return tokenizer(texts, truncation=True)["input_ids"]
    room = tokenizer.model_max_length - _longest_target(tokenizer) - 1
    sources = tokenizer(texts, truncation=True, max_length=room)["input_ids"]
    return [ids if len(ids) > 1 and ids[-1] == end else [*ids, end] for ids in sources]


def _feature(ids: list[int]) -> Feature:
    return {"input_ids": ids, "attention_mask": [1] * len(ids)}
