"""Every student is a slim BERT. These make one from another model, and give it back as a plain BERT where it is one."""

import math
from typing import Any

import torch
import transformers

from pipeline.errors import UsageError
from pipeline.tasks.example import ONE_LABEL, Kind
from training.distillation.serving import INPUTS
from training.export.classes import is_bert
from training.export.shipped.modeling_slim_bert import AUTO, SlimBertConfig, SlimBertWithHead, completed
from training.finetuning.kinds import KINDS
from training.finetuning.models import own_kind

Slim = SlimBertWithHead
Widths = list[list[int]]  # for each layer, its heads and its neurons

_SHARED = [
    "vocab_size",
    "hidden_size",
    "num_attention_heads",
    "hidden_act",
    "hidden_dropout_prob",
    "layer_norm_eps",
    "max_position_embeddings",
    "type_vocab_size",
    "pad_token_id",
    "id2label",
    "label2id",
    "task_specific_params",
]


def can_be_slim(config: Any) -> bool:
    return is_bert(config) or isinstance(config, SlimBertConfig)


def size_of(model: Any) -> int:
    """What `--keep` is a share of."""
    return model.num_parameters(exclude_embeddings=True)


def kind_of(config: Any) -> Kind:
    return own_kind(config) or "classification"


def class_of(config: SlimBertConfig) -> Any:
    return AUTO[KINDS[kind_of(config)].head(config).__name__]


def parted(batch: dict[str, torch.Tensor]) -> tuple[tuple[torch.Tensor, ...], dict[str, torch.Tensor]]:
    """A batch's ids, mask and token types, and its gold labels."""
    gold = {name: tensor for name, tensor in batch.items() if name not in INPUTS}
    return completed(batch["input_ids"], *map(batch.get, INPUTS[1:])), gold


def _shared(config: Any) -> dict[str, Any]:
    return {name: getattr(config, name, None) for name in _SHARED}


def configured(like: Any, widths: Widths, **changes: Any) -> SlimBertConfig:
    own = {name: getattr(like, name, False) for name in ("dual", "interaction")}
    return SlimBertConfig(**_shared(like) | own | changes, widths=widths, num_hidden_layers=len(widths))


def size_with(config: SlimBertConfig) -> int:
    """Without building it."""
    width, narrow = config.hidden_size, config.narrow()
    head = width // config.num_attention_heads * (4 * width + 3)
    layers = sum(heads * head + neurons * (2 * width + 1) + 6 * width for heads, neurons in config.widths)
    pooler = width * (width + 1) if kind_of(config) in ONE_LABEL else 0
    top = (width + 5) * narrow + (3 * narrow + 1) * config.joined() if config.dual else pooler
    return layers + top + 2 * width + ((narrow if config.dual else width) + 1) * config.num_labels


def filled(config: SlimBertConfig, weights: dict[str, torch.Tensor]) -> Slim:
    """With the first rows and columns of each weight that is given. The rest stay as they were drawn."""
    model = class_of(config)(config)
    for name, tensor in model.state_dict().items():
        if name in weights:
            part = tuple(slice(min(sizes)) for sizes in zip(tensor.shape, weights[name].shape, strict=True))
            tensor[part] = weights[name][part].to(tensor)
    return model.eval()


def slim_of(model: Any) -> Slim:
    """Of a BERT or ERNIE with a head, and with the same outputs."""
    if isinstance(model, Slim):
        return model
    config, body = model.config, f"{model.base_model_prefix}."
    weights = {name.replace(body, "bert.", 1): weight for name, weight in model.state_dict().items()}
    if (tasks := weights.get("bert.embeddings.task_type_embeddings.weight")) is not None:
        name = "bert.embeddings.token_type_embeddings.weight"
        weights[name] = weights[name] + tasks[0]
    widths = [[config.num_attention_heads, config.intermediate_size]] * config.num_hidden_layers
    return filled(configured(config, widths), weights)


def for_transformers(model: Slim) -> Any:
    config, (heads, neurons) = model.config, model.config.widths[0]
    if config.dual or heads != config.num_attention_heads or any(own != [heads, neurons] for own in config.widths):
        return model
    shape = {"num_hidden_layers": len(config.widths), "intermediate_size": neurons, "attention_probs_dropout_prob": 0.0}
    plain = KINDS[kind_of(config)].head(config).from_config(transformers.BertConfig(**_shared(config), **shape))
    plain.load_state_dict(model.state_dict())
    return plain


def blank(teacher: Any, tokenizer: Any) -> Slim:
    """With random weights and the teacher's width and labels, for a teacher that no student can be cut from."""
    heads = max(1, teacher.hidden_size // (32 if teacher.hidden_size > 64 else 8))
    own = {name: getattr(teacher, name, None) for name in ("id2label", "label2id", "task_specific_params")}
    like = transformers.BertConfig(
        vocab_size=len(tokenizer),
        hidden_size=teacher.hidden_size // heads * heads,
        num_attention_heads=heads,
        max_position_embeddings=tokenizer.model_max_length,
        pad_token_id=tokenizer.pad_token_id,
        **own,
    )
    return filled(configured(like, [[heads, 4 * like.hidden_size]]), {})


def cut(start: Slim, size: int, **changes: Any) -> Slim:
    """A model of even layers and at most `size` parameters: the first layers of `start`, again if it has too few.

    Fewer neurons make up the difference. The width shrinks only if not even one layer fits, and then two are kept.
    """
    like, widest = start.config, max(neurons for _, neurons in start.config.widths)
    head_width = like.hidden_size // like.num_attention_heads
    for heads in range(like.num_attention_heads, 0, -1):
        own = changes | {"hidden_size": heads * head_width, "num_attention_heads": heads}
        most = widest * heads // like.num_attention_heads
        top, bare = (size_with(configured(like, widths, **own)) for widths in ([], [[heads, 0]]))
        each = 2 * heads * head_width + 1
        enough = math.ceil((size - top) / (bare - top + most * each))
        fewest = 1 if heads in (like.num_attention_heads, 1) else 2
        for layers in range(max(enough, fewest), fewest - 1, -1):
            neurons = min(most, ((size - top) // layers - (bare - top)) // each)
            if 4 * neurons >= most:
                return filled(configured(like, [[heads, neurons]] * layers, **own), _first_layers(start, layers))
    raise UsageError(f"No student can be as small as {size:,} parameters. Keep more.")


def _first_layers(start: Slim, layers: int) -> dict[str, torch.Tensor]:
    """With the neurons of the largest weights first."""
    weights, own = start.state_dict(), start.bert.encoder["layer"]
    for number in range(layers):
        layer = own[number % len(own)].state_dict()
        order = (layer["intermediate.dense.weight"].norm(dim=1) * layer["output.dense.weight"].norm(dim=0)).argsort(
            descending=True
        )
        weights |= {f"bert.encoder.layer.{number}.{n}": w for n, w in reordered(layer, None, order).items()}
    return weights


def reordered(
    layer: dict[str, torch.Tensor], rows: torch.Tensor | None, neurons: torch.Tensor
) -> dict[str, torch.Tensor]:
    """A layer's weights, with its heads' rows and its neurons in another order. Its outputs stay the same."""
    moves = {"intermediate.dense.": (neurons, 0), "output.dense.weight": (neurons, 1)}
    moves |= {} if rows is None else {"attention.self.": (rows, 0), "attention.output.dense.weight": (rows, 1)}
    moved = {
        n: w.index_select(dim, order)
        for start, (order, dim) in moves.items()
        for n, w in layer.items()
        if n.startswith(start)
    }
    return layer | moved
