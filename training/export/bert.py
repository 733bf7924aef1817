"""An encoder's weights as transformers' BERT or ERNIE has them, and back. ERNIE 3.0 has a class of its own."""

from typing import Any

import torch
import transformers

from training.encoders.recipe import MOST_TASKS, EncoderRecipe
from training.export.converting import unpack
from training.export.reading import Weights
from training.model.constants import FARTHEST_POSITION, POSITION_BUCKETS

_EMBEDDINGS = {
    "embedding": "word_embeddings",
    "positions": "position_embeddings",
    "segments": "token_type_embeddings",
    "tasks": "task_type_embeddings",
    "first_norm": "LayerNorm",
}
_LAYER = {
    "linear_proj": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "linear_fc1": "intermediate.dense",
    "linear_fc2": "output.dense",
    "mlp_norm": "output.LayerNorm",
}


def _names(model: Any, encoder: str, tower: str) -> dict[str, tuple[str, ...]]:
    """For each of the trainer's weights, transformers' names: one, or those of the query, key and value."""
    body = model.base_model_prefix
    modules: dict[str, tuple[str, ...]] = {
        f"{encoder}.{a}": (f"{body}.embeddings.{b}",) for a, b in _EMBEDDINGS.items()
    }
    for i in range(model.config.num_hidden_layers):
        ours, theirs = f"{encoder}.encoder_layers.{i}", f"{body}.encoder.layer.{i}"
        modules |= {f"{ours}.{a}": (f"{theirs}.{b}",) for a, b in _LAYER.items()}
        modules[f"{ours}.linear_qkv"] = tuple(f"{theirs}.attention.self.{part}" for part in ("query", "key", "value"))
    modules |= {
        f"{tower}.pooler": (f"{body}.pooler.dense",),
        f"{tower}.transform": ("cls.predictions.transform.dense",),
        f"{tower}.transform_norm": ("cls.predictions.transform.LayerNorm",),
        "heads.of_next_sentence": ("cls.seq_relationship",),
    }
    names = {
        f"{a}.{kind}": tuple(f"{one}.{kind}" for one in b) for a, b in modules.items() for kind in ("weight", "bias")
    }
    names[f"{tower}.priors"], has = ("cls.predictions.bias",), model.state_dict()
    return {ours: theirs for ours, theirs in names.items() if theirs[0] in has}


def from_transformers(model: Any, untrained: set[str]) -> Weights:
    state, heads = model.state_dict(), model.config.num_attention_heads
    return {
        ours: torch.stack([state[name].unflatten(0, (heads, -1)) for name in theirs], 1).flatten(0, 2)
        if theirs[1:]
        else state[theirs[0]].clone()
        for ours, theirs in _names(model, "backbone", "understanding").items()
        if theirs[0] not in untrained
    }


def _sizes(recipe: EncoderRecipe, size: int, pad: int) -> dict[str, Any]:
    shape = recipe.model
    return {
        "vocab_size": size,
        "pad_token_id": pad,
        "hidden_size": shape.hidden,
        "num_attention_heads": shape.heads,
        "intermediate_size": shape.feed_forward,
        "num_hidden_layers": recipe.schedule.stages[-1].encoder,
        "hidden_act": shape.activation,
        "layer_norm_eps": shape.epsilon,
    }


def bert(weights: Weights, recipe: EncoderRecipe, size: int, pad: int, in_words: bool = False) -> Any:
    """Dropout is for fine-tuning. Attention has none, because it would rule out torch's fused kernel on a CPU."""
    config = _sizes(recipe, size, pad) | {
        "max_position_embeddings": recipe.positions,
        "attention_probs_dropout_prob": 0.0,
    }
    if recipe.model.task_embeddings:
        config |= {"use_task_id": True, "task_type_vocab_size": MOST_TASKS}
        model = transformers.ErnieForPreTraining(transformers.ErnieConfig(**config))
    else:
        model = transformers.BertForPreTraining(transformers.BertConfig(**config))
    state = model.state_dict()
    for ours, theirs in _names(
        model, *(("words", "word_tower") if in_words else ("backbone", "understanding"))
    ).items():
        whole = weights.get(ours, 0 * state[theirs[0]]) if ours.startswith("heads.") else weights[ours]
        for name, part in zip(theirs, unpack(whole, recipe.model.heads, 3) if theirs[1:] else [whole], strict=True):
            state[name].copy_(part[: len(state[name])])
    return model


def ernie3(weights: Weights, recipe: EncoderRecipe, size: int, tokenizer: Any) -> Any:
    from training.export.shipped.modeling_ernie3 import Ernie3Config, Ernie3ForPreTraining

    towers: Any = recipe.model.towers
    config = Ernie3Config(
        **_sizes(recipe, size, tokenizer.pad_token_id),
        bos_token_id=tokenizer.cls_token_id,
        eos_token_id=tokenizer.sep_token_id,
        max_position_embeddings=recipe.data.length,
        absolute_positions=recipe.positions,
        position_buckets=POSITION_BUCKETS,
        farthest_position=FARTHEST_POSITION,
        tower_size=towers.hidden,
        tower_heads=towers.heads,
        tower_intermediate_size=towers.feed_forward,
        tower_layers=towers.layers,
        memory=towers.memory,
        recurrence=towers.recurrence,
    )
    model = Ernie3ForPreTraining(config)
    for name, tensor in model.ernie3.state_dict().items():
        source = name.replace("generation.", "understanding.") if towers.shared else name
        tensor.copy_(weights[source][: len(tensor)])
    return model
