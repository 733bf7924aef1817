"""A BERT in which each layer has its own number of heads and feed-forward neurons, which may be none.

A `dual` one reads the two texts of a pair apart, so that either can be encoded beforehand. The first is
`[CLS] text [SEP]` and the second `text [SEP]`, with the token type 1.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import BertConfig, PreTrainedModel
from transformers.modeling_outputs import (
    BaseModelOutput,
    QuestionAnsweringModelOutput,
    SequenceClassifierOutput,
    TokenClassifierOutput,
)

FAR = -1e4  # a score that softmax takes for nothing


class SlimBertConfig(BertConfig):
    model_type = "slim_bert"
    widths: Any = None  # for each layer, its heads and its neurons
    dual: bool = False
    interaction: bool = False  # the final states of a dual one's texts attend to each other

    def narrow(self) -> int:
        """The width of what a dual one keeps of a text, and of its head."""
        return max(16, self.hidden_size // 6)

    def joined(self) -> int:
        """The width of what its head reads."""
        return (12 if self.interaction else 4) * self.narrow()


class _Matrix(nn.Module):
    """A linear layer that may be empty, and of which a first part can be used."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.randn(outputs, inputs) * 0.02), nn.Parameter(torch.zeros(outputs))

    def forward(self, states: Tensor, size: int) -> Tensor:
        whole = size == len(self.bias)
        return F.linear(states, *((self.weight, self.bias) if whole else (self.weight[:size], self.bias[:size])))


class Closing(nn.Module):
    """The end of a half of a layer, which adds what its heads or its neurons say to the states."""

    def __init__(self, config: SlimBertConfig, inputs: int) -> None:
        super().__init__()
        self.dense, self.dropout = _Matrix(inputs, config.hidden_size), nn.Dropout(config.hidden_dropout_prob)
        self.LayerNorm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)

    def summed(self, states: Tensor, units: Tensor, size: int) -> Tensor:
        weight, bias = self.dense.weight, self.dense.bias
        change = F.linear(units, weight if size == weight.shape[1] else weight[:, :size], bias) if size else bias
        return states + self.dropout(change)

    def forward(self, states: Tensor, units: Tensor, size: int) -> Tensor:
        return self.LayerNorm(self.summed(states, units, size))


class _Layer(nn.Module):
    """Its weights have BERT's names."""

    def __init__(self, config: SlimBertConfig, heads: int, neurons: int) -> None:
        super().__init__()
        width, self.head_width = config.hidden_size, config.hidden_size // config.num_attention_heads
        opening = nn.ModuleDict({name: _Matrix(width, heads * self.head_width) for name in ("query", "key", "value")})
        self.attention: Any = nn.ModuleDict({"self": opening, "output": Closing(config, heads * self.head_width)})
        self.intermediate: Any = nn.ModuleDict({"dense": _Matrix(width, neurons)})
        self.output, self.activation = Closing(config, neurons), getattr(F, config.hidden_act)

    def heads_of(self, name: str, states: Tensor, heads: int) -> Tensor:
        projected = self.attention["self"][name](states, heads * self.head_width)
        return projected.reshape(states.shape[0], -1, heads, self.head_width).transpose(1, 2)

    def mixed(self, asking: Tensor, states: Tensor, mask: Tensor, heads: int) -> Tensor:
        if not heads:
            return asking[..., :0]
        key, value = (self.heads_of(name, states, heads) for name in ("key", "value"))
        mixed = F.scaled_dot_product_attention(self.heads_of("query", asking, heads), key, value, mask)
        return mixed.transpose(1, 2).flatten(2)

    def fired(self, states: Tensor, neurons: int) -> Tensor:
        return self.activation(self.intermediate["dense"](states, neurons))

    def forward(self, states: Tensor, mask: Tensor, heads: int, neurons: int, first_only: bool) -> Tensor:
        own = states[:, :1] if first_only else states
        own = self.attention["output"](own, self.mixed(own, states, mask, heads), heads * self.head_width)
        return self.output(own, self.fired(own, neurons), neurons)


class _Slim(PreTrainedModel):
    config_class = SlimBertConfig
    base_model_prefix = "bert"


class SlimBertModel(_Slim):
    def __init__(self, config: SlimBertConfig, pooled: bool = False) -> None:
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
        self.pooler = nn.ModuleDict({"dense": nn.Linear(config.hidden_size, config.hidden_size)} if pooled else {})
        self.dropout = nn.Dropout(config.hidden_dropout_prob)
        self.post_init()

    def embedded(self, ids: Tensor, real: Tensor, types: Tensor) -> tuple[Tensor, Tensor]:
        """What the first layer reads, and what is added to the scores of attention."""
        positions, allowed = (real.cumsum(1) - 1).clamp(min=0), real[:, None, None, :]
        if self.config.dual:
            second = (types.cumsum(1) * real).clamp(max=self.config.max_position_embeddings - 1)
            positions = torch.where(types > 0, second, positions)
            allowed = allowed * (types[:, None, :, None] == types[:, None, None, :])
        tables = self.embeddings
        summed = tables["word_embeddings"](ids) + tables["position_embeddings"](positions)
        states = self.dropout(tables["LayerNorm"](summed + tables["token_type_embeddings"](types)))
        return states, (1 - allowed).to(summed.dtype) * FAR

    def states(
        self, ids: Tensor, real: Tensor, types: Tensor, widths: Any = None, first_only: bool = False
    ) -> list[Tensor]:
        """The embeddings, and each layer's output. `widths` uses only the first heads and neurons of each layer."""
        first, mask = self.embedded(ids, real, types)
        found, layers = [first], self.encoder["layer"]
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
    return (real[:, None].to(states.dtype) @ states)[:, 0] / real.sum(1, keepdim=True).clamp(min=1)


def _found(own: Tensor, in_own: Tensor, scores: Tensor, other: Tensor, in_other: Tensor) -> tuple[Tensor, Tensor]:
    """What a text's tokens find in the other text, and how far that is from them."""
    found = (scores + (1 - in_other[:, None]) * FAR).softmax(-1) @ other
    return mean(found, in_own), mean((found - own).abs(), in_own)


class SlimBertWithHead(_Slim):
    bert: SlimBertModel
    first_only = False  # the head reads only the first token's state

    def logits(self, states: Tensor, real: Tensor, types: Tensor) -> Tensor:
        """From the last layer's output."""
        raise NotImplementedError

    def choices(self, logits: Tensor, real: Tensor) -> Tensor:
        """The logits, with a row for each choice that is made."""
        return logits

    def loss(self, logits: Tensor, real: Tensor, *, labels: Tensor) -> Tensor:
        return F.cross_entropy(logits.flatten(0, -2), labels.flatten())

    def answer(self, ids: Tensor, real: Tensor, types: Tensor) -> Tensor:
        return self.logits(self.bert.states(ids, real, types, first_only=self.first_only)[-1], real, types)

    def forward(
        self, input_ids: Tensor, attention_mask: Any = None, token_type_ids: Any = None, labels: Any = None, **_: Any
    ) -> Any:
        logits = self.answer(*(given := completed(input_ids, attention_mask, token_type_ids)))
        output = TokenClassifierOutput if logits.dim() == 3 else SequenceClassifierOutput
        return output(None if labels is None else self.loss(logits, given[1], labels=labels), logits)


class SlimBertForSequenceClassification(SlimBertWithHead):
    def __init__(self, config: SlimBertConfig) -> None:
        super().__init__(config)
        self.bert, self.first_only = SlimBertModel(config, pooled=not config.dual), not config.dual
        width, narrow = config.hidden_size, config.narrow()
        if config.dual:
            joined = config.joined()
            self.shrinker = nn.Sequential(nn.Linear(width, narrow), nn.LayerNorm(narrow))
            self.mixer = nn.Sequential(nn.Linear(joined, narrow), nn.GELU(), nn.Linear(narrow, joined))
            self.judge = nn.Sequential(nn.Linear(joined, narrow), nn.GELU())
        self.classifier = nn.Linear(narrow if config.dual else width, config.num_labels)
        self.post_init()

    def logits(self, states: Tensor, real: Tensor, types: Tensor) -> Tensor:
        if self.config.dual:
            states = self.shrinker(states)
            return self.match(states, real * (1 - types), states, real * types)
        return self.classifier(self.bert.dropout(self.bert.pooler["dense"](states[:, 0]).tanh()))

    def match(self, first: Tensor, in_first: Tensor, second: Tensor, in_second: Tensor) -> Tensor:
        """Two texts' shrunk states, each with a mask of its tokens. One first text can meet many second ones."""
        v = mean(second, in_second)
        u = mean(first, in_first).expand_as(v)
        if self.config.interaction:
            scores = first @ second.transpose(1, 2) * self.config.narrow() ** -0.5
            u = torch.cat([u, *_found(first, in_first, scores, second, in_second)], 1)
            v = torch.cat([v, *_found(second, in_second, scores.transpose(1, 2), first, in_first)], 1)
        joined = torch.cat([u, v, u - v, torch.maximum(u, v)], 1)
        return self.classifier(self.judge(self.mixer(joined) + joined))


class SlimBertForTokenClassification(SlimBertWithHead):
    def __init__(self, config: SlimBertConfig) -> None:
        super().__init__(config)
        self.bert, self.classifier = SlimBertModel(config), nn.Linear(config.hidden_size, config.num_labels)
        self.post_init()

    def logits(self, states: Tensor, real: Tensor, types: Tensor) -> Tensor:
        return self.classifier(self.bert.dropout(states))

    def choices(self, logits: Tensor, real: Tensor) -> Tensor:
        return logits[real.bool()]


class SlimBertForQuestionAnswering(SlimBertWithHead):
    def __init__(self, config: SlimBertConfig) -> None:
        super().__init__(config)
        self.bert, self.qa_outputs = SlimBertModel(config), nn.Linear(config.hidden_size, 2)
        self.post_init()

    def logits(self, states: Tensor, real: Tensor, types: Tensor) -> Tensor:
        return self.qa_outputs(states)

    def choices(self, logits: Tensor, real: Tensor) -> Tensor:
        return (logits + (1 - real[..., None]) * FAR).mT.flatten(0, 1)

    def loss(self, logits: Tensor, real: Tensor, **gold: Tensor) -> Tensor:
        ends = torch.stack([gold["start_positions"], gold["end_positions"]], 1)
        return F.cross_entropy(self.choices(logits, real), ends.flatten())

    def forward(self, input_ids: Tensor, attention_mask: Any = None, token_type_ids: Any = None, **others: Any) -> Any:  # type: ignore[override]
        logits = self.answer(*(given := completed(input_ids, attention_mask, token_type_ids)))
        loss = self.loss(logits, given[1], **others) if "start_positions" in others else None
        return QuestionAnsweringModelOutput(loss, *logits.unbind(-1))


AUTO = {
    "AutoConfig": SlimBertConfig,
    "AutoModel": SlimBertModel,
    "AutoModelForSequenceClassification": SlimBertForSequenceClassification,
    "AutoModelForTokenClassification": SlimBertForTokenClassification,
    "AutoModelForQuestionAnswering": SlimBertForQuestionAnswering,
}
