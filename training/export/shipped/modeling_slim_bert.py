"""A BERT classifier in which each layer has its own number of heads and feed-forward neurons, which may be none.

A `dual` one reads the two texts of a pair apart, so that either can be encoded beforehand. The first is
`[CLS] text [SEP]` and the second `text [SEP]`, with the token type 1.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import BertConfig, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput, SequenceClassifierOutput

FAR = -1e4  # a score that softmax takes for nothing


class SlimBertConfig(BertConfig):
    model_type = "slim_bert"
    widths: Any = None  # for each layer, its heads and its neurons
    dual: bool = False
    interaction: bool = False  # the final states of a dual one's texts attend to each other


class _Matrix(nn.Module):
    """A linear layer that may be empty, and of which a first part can be used."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.randn(outputs, inputs) * 0.02), nn.Parameter(torch.zeros(outputs))

    def widen(self, states: Tensor, size: int) -> Tensor:
        whole = size == len(self.bias)
        return F.linear(states, *((self.weight, self.bias) if whole else (self.weight[:size], self.bias[:size])))

    def narrow(self, states: Tensor, size: int) -> Tensor:
        return F.linear(states, self.weight if size == self.weight.shape[1] else self.weight[:, :size], self.bias)


class _Layer(nn.Module):
    """Its weights have BERT's names."""

    def __init__(self, config: SlimBertConfig, heads: int, neurons: int) -> None:
        super().__init__()
        width, self.head_width = config.hidden_size, config.hidden_size // config.num_attention_heads

        def closing(inputs: int) -> nn.Module:
            return nn.ModuleDict(
                {"dense": _Matrix(inputs, width), "LayerNorm": nn.LayerNorm(width, config.layer_norm_eps)}
            )

        opening = nn.ModuleDict({name: _Matrix(width, heads * self.head_width) for name in ("query", "key", "value")})
        self.attention: Any = nn.ModuleDict({"self": opening, "output": closing(heads * self.head_width)})
        self.intermediate: Any = nn.ModuleDict({"dense": _Matrix(width, neurons)})
        self.output: Any = closing(neurons)
        self.activation, self.dropout = getattr(F, config.hidden_act), nn.Dropout(config.hidden_dropout_prob)

    def heads_of(self, name: str, states: Tensor, heads: int) -> Tensor:
        projected = self.attention["self"][name].widen(states, heads * self.head_width)
        return projected.reshape(states.shape[0], -1, heads, self.head_width).transpose(1, 2)

    def forward(self, states: Tensor, mask: Tensor, heads: int, neurons: int, first_only: bool) -> Tensor:
        own, closing = states[:, :1] if first_only else states, self.attention["output"]
        change = closing["dense"].bias
        if heads:
            key, value = (self.heads_of(name, states, heads) for name in ("key", "value"))
            mixed = F.scaled_dot_product_attention(self.heads_of("query", own, heads), key, value, mask)
            change = closing["dense"].narrow(mixed.transpose(1, 2).flatten(2), heads * self.head_width)
        states, change = closing["LayerNorm"](own + self.dropout(change)), self.output["dense"].bias
        if neurons:
            change = self.output["dense"].narrow(
                self.activation(self.intermediate["dense"].widen(states, neurons)), neurons
            )
        return self.output["LayerNorm"](states + self.dropout(change))


class _Slim(PreTrainedModel):
    config_class = SlimBertConfig
    base_model_prefix = "bert"


class SlimBertModel(_Slim):
    def __init__(self, config: SlimBertConfig) -> None:
        super().__init__(config)
        rows = {
            "word": config.vocab_size,
            "position": config.max_position_embeddings,
            "token_type": config.type_vocab_size,
        }
        tables = {f"{name}_embeddings": nn.Embedding(size, config.hidden_size) for name, size in rows.items()}
        self.embeddings = nn.ModuleDict(
            {**tables, "LayerNorm": nn.LayerNorm(config.hidden_size, config.layer_norm_eps)}
        )
        self.encoder: Any = nn.ModuleDict({"layer": nn.ModuleList(_Layer(config, *own) for own in config.widths)})
        self.pooler = nn.ModuleDict({} if config.dual else {"dense": nn.Linear(config.hidden_size, config.hidden_size)})
        self.dropout = nn.Dropout(config.hidden_dropout_prob)
        self.post_init()

    def states(
        self, ids: Tensor, real: Tensor, types: Tensor, widths: Any = None, first_only: bool = False
    ) -> list[Tensor]:
        """The embeddings, and each layer's output. `widths` uses only the first heads and neurons of each layer."""
        positions, allowed = (real.cumsum(1) - 1).clamp(min=0), real[:, None, None, :]
        if self.config.dual:
            second = (types.cumsum(1) * real).clamp(max=self.config.max_position_embeddings - 1)
            positions = torch.where(types > 0, second, positions)
            allowed = allowed * (types[:, None, :, None] == types[:, None, None, :])
        tables = self.embeddings
        summed = tables["word_embeddings"](ids) + tables["position_embeddings"](positions)
        found = [self.dropout(tables["LayerNorm"](summed + tables["token_type_embeddings"](types)))]
        mask, layers = (1 - allowed).to(summed.dtype) * FAR, self.encoder["layer"]
        for layer, own in zip(layers, widths or self.config.widths, strict=True):
            found.append(layer(found[-1], mask, *own, first_only and layer is layers[-1]))
        return found

    def forward(self, input_ids: Tensor, attention_mask: Any = None, token_type_ids: Any = None, **_: Any) -> Any:
        return BaseModelOutput(self.states(*completed(input_ids, attention_mask, token_type_ids))[-1])


def completed(
    input_ids: Tensor, attention_mask: Any = None, token_type_ids: Any = None
) -> tuple[Tensor, Tensor, Tensor]:
    real = torch.ones_like(input_ids) if attention_mask is None else attention_mask
    return input_ids, real, torch.zeros_like(input_ids) if token_type_ids is None else token_type_ids


def mean(states: Tensor, real: Tensor) -> Tensor:
    return (states * real[..., None]).sum(1) / real.sum(1, keepdim=True).clamp(min=1)


class SlimBertForSequenceClassification(_Slim):
    def __init__(self, config: SlimBertConfig) -> None:
        super().__init__(config)
        self.bert, width, narrow = SlimBertModel(config), config.hidden_size, max(16, config.hidden_size // 8)
        if config.dual:
            self.mixer = nn.Sequential(nn.Linear(4 * width, narrow), nn.GELU(), nn.Linear(narrow, 4 * width))
            self.judge = nn.Sequential(nn.Linear(4 * width, narrow), nn.GELU())
        self.classifier = nn.Linear(narrow if config.dual else width, config.num_labels)
        self.post_init()

    def logits(self, states: Tensor, real: Tensor, types: Tensor) -> Tensor:
        """From the last layer's output."""
        if self.config.dual:
            return self.match(states, real * (1 - types), states, real * types)
        return self.classifier(self.bert.dropout(self.bert.pooler["dense"](states[:, 0]).tanh()))

    def match(self, first: Tensor, in_first: Tensor, second: Tensor, in_second: Tensor) -> Tensor:
        """The states of two texts, each with which of them are its tokens. One first text can meet many second ones."""
        if self.config.interaction:
            scores = first @ second.transpose(1, 2) * self.config.hidden_size**-0.5
            first, second = (
                (scores + (1 - in_second[:, None]) * FAR).softmax(-1) @ second,
                (scores.transpose(1, 2) + (1 - in_first[:, None]) * FAR).softmax(-1) @ first,
            )
        v = mean(second, in_second)
        u = mean(first, in_first).expand_as(v)
        joined = torch.cat([u, v, u - v, torch.maximum(u, v)], 1)
        return self.classifier(self.judge(self.mixer(joined) + joined))

    def forward(
        self, input_ids: Tensor, attention_mask: Any = None, token_type_ids: Any = None, labels: Any = None, **_: Any
    ) -> Any:
        ids, real, types = completed(input_ids, attention_mask, token_type_ids)
        logits = self.logits(self.bert.states(ids, real, types, first_only=not self.config.dual)[-1], real, types)
        return SequenceClassifierOutput(None if labels is None else F.cross_entropy(logits, labels), logits)


AUTO = {
    "AutoConfig": SlimBertConfig,
    "AutoModel": SlimBertModel,
    "AutoModelForSequenceClassification": SlimBertForSequenceClassification,
}
