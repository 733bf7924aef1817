"""Loads a model by hub name, folder or object-store address, with the head that a task needs."""

import sys
from typing import Any

import torch
import transformers

from pipeline.errors import UsageError
from pipeline.hub import loading
from pipeline.settings.sections import Finetune
from pipeline.tasks.example import Kind
from training.export import classes
from training.finetuning.kinds import KINDS
from training.matrices import use_fastest_library

_HEADS: dict[str, Kind] = {
    "ForSequenceClassification": "classification",
    "ForTokenClassification": "tagging",
    "ForQuestionAnswering": "answering",
    "ForConditionalGeneration": "generation",
    "ForCausalLM": "generation",
    "LMHeadModel": "generation",
}


def load_config(source: str, **changes: Any) -> Any:
    classes.register()
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()  # a new head is no news
    with loading(source):
        return transformers.AutoConfig.from_pretrained(source, trust_remote_code=False, **changes)


def load_tokenizer(source: str, config: Any, longest: int) -> Any:
    """Text that looks like a special token stays text."""
    with loading(source):
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            source, trust_remote_code=False, split_special_tokens=True
        )
    if len(tokenizer) <= len(tokenizer.all_special_ids) or not tokenizer.is_fast:
        raise UsageError(f"{source} has no tokenizer that the `tokenizers` library runs.")
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    positions = getattr(config, "max_position_embeddings", None) or longest
    tokenizer.model_max_length = min(longest, positions, tokenizer.model_max_length)
    return tokenizer


def check_fit(source: str, config: Any, kind: Kind) -> None:
    """transformers would make a decoder of BERT, which has never learnt to be one."""
    is_masked = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not config.is_encoder_decoder
    if kind == "generation" and is_masked and not getattr(config, "generates", getattr(config, "is_decoder", False)):
        raise UsageError(f"{source} is an encoder, and cannot generate. Take a T5, a GPT or an ERNIE 3.0.")
    if type(config) not in KINDS[kind].head(config)._model_mapping:
        raise UsageError(f"{source} is a {config.model_type} model, and transformers has no head of it for {kind}.")


def with_head(source: str, kind: Kind, labels: list[str], longest: int, untrained: bool) -> tuple[Any, Any]:
    """The model and its tokenizer. A head that the model has for other labels is made anew."""
    use_fastest_library()
    config = load_config(source)
    tokenizer = load_tokenizer(source, config, longest)
    is_new_head = bool(labels) and config.id2label != dict(enumerate(labels))
    config.id2label = dict(enumerate(labels or ["start", "end"]))
    config.label2id = {label: index for index, label in config.id2label.items()}
    config.pad_token_id, config.problem_type = tokenizer.pad_token_id, None
    set_kind(config, kind)
    if kind != "generation":
        vars(config).pop("custom_pipelines", None)
    auto = KINDS[kind].head(config)
    if untrained:
        return auto.from_config(config, trust_remote_code=False), tokenizer
    model = _weights(source, auto, config)
    if is_new_head:
        for name, module in model.named_modules():
            if isinstance(module, torch.nn.Linear) and not name.startswith(f"{model.base_model_prefix}."):
                torch.nn.init.normal_(module.weight, std=0.02)
                if module.bias is not None:
                    torch.nn.init.zeros_(module.bias)
    return model, tokenizer


def set_kind(config: Any, kind: Kind) -> None:
    config.task_specific_params = {"wenmai": {"kind": kind}}


def own_kind(config: Any) -> Kind | None:
    """What Wenmai has fine-tuned it for, if it has."""
    return (getattr(config, "task_specific_params", None) or {}).get("wenmai", {}).get("kind")


def finetuned(source: str, settings: Finetune) -> tuple[Any, Any, Kind]:
    """A model with the head that it has, its tokenizer, and what the head is for."""
    use_fastest_library()
    config = load_config(source)
    architecture = (config.architectures or [""])[0]
    kind = own_kind(config) or next((kind for ending, kind in _HEADS.items() if architecture.endswith(ending)), None)
    if not kind:
        raise UsageError(f"{source} has no head for a task. Give it one with `wenmai finetune`.")
    # A result of Wenmai's keeps the length that it was trained with, unless another is asked for.
    is_kept = own_kind(config) and "length" not in settings.model_fields_set
    tokenizer = load_tokenizer(source, config, sys.maxsize if is_kept else settings.length)
    config.pad_token_id = tokenizer.pad_token_id
    model = _weights(source, KINDS[kind].head(config), config)
    return model.to("cuda" if torch.cuda.is_available() else "cpu"), tokenizer, kind


def _weights(source: str, auto: Any, config: Any) -> Any:
    # The heads for questions of Llama and its kin have another name for the body than their other classes.
    is_renamed = auto._model_mapping[type(config)].base_model_prefix == "transformer"
    with loading(source):
        model, found = auto.from_pretrained(
            source,
            config=config,
            dtype=torch.float32,
            trust_remote_code=False,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            key_mapping={r"^model\.": "transformer."} if is_renamed else None,
        )
    lacking = {*found["missing_keys"], *(mismatch[0] for mismatch in found["mismatched_keys"])}
    if body := sorted(key for key in lacking if key.startswith(f"{model.base_model_prefix}.") and "pooler" not in key):
        raise UsageError(f"{source} has no weights that fit {body[0]}.")
    return model
