"""The model classes that an export brings with it. Wenmai has them too, and so never runs a folder's code."""

from functools import cache
from importlib import import_module, resources
from pathlib import Path
from typing import Any

import transformers

_SHIPPED = "training.export.shipped"
_MODULES = {
    "deepnorm_t5": "modeling_deepnorm_t5",
    "ernie3": "modeling_ernie3",
    "slim_bert": "modeling_slim_bert",
}  # by model type
PIPELINES = {"text2text-generation": {"impl": "text_to_text.TextToText", "pt": ["AutoModelForSeq2SeqLM"]}}


@cache
def register() -> None:
    for model_type, name in _MODULES.items():
        classes = dict(import_module(f"{_SHIPPED}.{name}").AUTO)
        transformers.AutoConfig.register(model_type, config := classes.pop("AutoConfig"))
        for auto, own in classes.items():
            getattr(transformers, auto).register(config, own)


def is_bert(config: Any) -> bool:
    """Whether its layers are just those of Wenmai's own encoders."""
    return config.model_type in ("bert", "ernie") and config.hidden_act in ("gelu", "relu")


def save(model: Any, folder: Path) -> None:
    """With the code that it needs."""
    config, code = model.config, []
    if getattr(config, "custom_pipelines", None) == PIPELINES:
        code.append("text_to_text")
    if name := _MODULES.get(config.model_type):
        config.auto_map = {
            auto: f"{name}.{own.__name__}" for auto, own in import_module(f"{_SHIPPED}.{name}").AUTO.items()
        }
        code.append(name)
    transformers.logging.disable_progress_bar()
    model.save_pretrained(folder)
    for name in code:
        (folder / f"{name}.py").write_bytes((resources.files(_SHIPPED) / f"{name}.py").read_bytes())
