"""Takes the scorer that the user names, by hub name or folder, into the workspace.

Executors then need no hub, and the corpus does not change when the hub's copy does.
"""

from pathlib import Path
from typing import Any

from pipeline import hub
from pipeline.errors import UsageError
from pipeline.extras import require
from pipeline.job import Job
from pipeline.workspace import models


def check(job: Job) -> None:
    if models.pinned(job, "gpt"):
        return
    if name := job.settings.gpt.model:
        identity(name)
    else:
        require("train")


def identity(name: str) -> Any:
    """Refuses a model that cannot score."""
    import transformers

    if Path(name).is_absolute() and not Path(name).is_dir():
        raise UsageError(f"gpt.model: there is no folder {name}.")
    with hub.loading(name, "gpt.model"):
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    if config.is_encoder_decoder or type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        raise UsageError(f"gpt.model: {name} is a {config.model_type} model, and no causal language model.")
    return hub.identity(name)


def store(name: str, folder: Path) -> dict[str, Any]:
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    with hub.loading(name, "gpt.model"):
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        model, found = transformers.AutoModelForCausalLM.from_pretrained(
            name, trust_remote_code=False, output_loading_info=True
        )
    if found["missing_keys"]:
        raise UsageError(f"gpt.model: {name} has no weights for {min(found['missing_keys'])}.")
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise UsageError(f"gpt.model: {name} has no tokenizer.")
    # BERT loads as a causal model too, but sees the token that it is to predict.
    with torch.inference_mode():
        first, second = model.eval()(torch.tensor([[4, 5], [4, 6]])).logits[:, 0].float()
    if not torch.allclose(first, second, rtol=1e-2, atol=1e-3):
        raise UsageError(f"gpt.model: {name} sees later tokens, so it is no causal language model.")
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return {"copied_from": name, "parameters": model.num_parameters()}
