"""ERNIE 3.0: a backbone under two towers. The understanding tower sees both ways.

The generation tower, and the backbone under it, go left to right in segments of `max_position_embeddings` tokens. Each
layer also attends to the last `memory` of its own outputs in the segment before.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import DynamicCache, GenerationMixin, PretrainedConfig, PreTrainedModel
from transformers import modeling_outputs as outputs


class Ernie3Config(PretrainedConfig):
    model_type = "ernie3"
    generates: bool = True
    vocab_size: int = 16384
    hidden_size: int = 4096
    num_attention_heads: int = 64
    intermediate_size: int = 16384
    num_hidden_layers: int = 48
    tower_size: int = 768
    tower_heads: int = 12
    tower_intermediate_size: int = 3072
    tower_layers: int = 12
    max_position_embeddings: int = 512
    absolute_positions: int = 0  # only a backbone that came from BERT has them
    position_buckets: int = 32
    farthest_position: int = 128
    memory: int = 128
    recurrence: str = "same"
    hidden_act: str = "gelu"
    layer_norm_eps: float = 1e-12
    hidden_dropout_prob: float = 0.1
    initializer_range: float = 0.02
    use_cache: bool = True


class _Layer(nn.Module):
    def __init__(self, config: Ernie3Config, width: int, heads: int, wide: int) -> None:
        super().__init__()
        self.heads, self.activation, self.dropout = (
            heads,
            getattr(F, config.hidden_act),
            nn.Dropout(config.hidden_dropout_prob),
        )
        self.linear_qkv, self.linear_proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.linear_fc1, self.linear_fc2 = nn.Linear(width, wide), nn.Linear(wide, width)
        self.attention_norm, self.mlp_norm = (nn.LayerNorm(width, config.layer_norm_eps) for _ in range(2))

    def forward(self, states: Tensor, mask: Tensor, memory: Tensor | None, cache: Any, slot: int) -> Tensor:
        both = states if memory is None else torch.cat([memory, states], 1)
        query, key, value = self.linear_qkv(both).unflatten(-1, (self.heads, 3, -1)).transpose(1, 2).unbind(3)
        key, value = (key, value) if cache is None else cache.update(key, value, slot)
        mixed = F.scaled_dot_product_attention(query[:, :, -states.size(1) :], key, value, mask.to(query.dtype))
        states = self.attention_norm(states + self.dropout(self.linear_proj(mixed.transpose(1, 2).flatten(2))))
        return self.mlp_norm(states + self.dropout(self.linear_fc2(self.activation(self.linear_fc1(states)))))


class _Stack(nn.Module):
    def __init__(self, config: Ernie3Config, heads: int, first_slot: int) -> None:
        super().__init__()
        self.config, self.first_slot = config, first_slot
        self.relative_bias = nn.Embedding(heads, config.position_buckets)

    def mask(self, real: Tensor, queries: int, causal: bool) -> Tensor:
        """T5's bias for each bucket of distance. `real` tells the keys from padding, and the queries are the last."""
        places, half = torch.arange(real.size(1), device=real.device), self.config.position_buckets // 2
        ahead, exact = places - places[-queries:, None], half // 2
        far = (ahead.abs().clamp(min=exact) / exact).log() / math.log(self.config.farthest_position / exact)
        bucket = ahead.abs().where(ahead.abs() < exact, (exact + (far * (half - exact)).long()).clamp(max=half - 1))
        allowed = (real[:, None, None] & ((ahead <= 0) | (not causal))) | (ahead == 0)
        return self.relative_bias.weight[:, bucket + half * (ahead > 0)].where(allowed, -math.inf)

    def through(self, layers: Any, states: Tensor, real: Tensor, causal: bool, cache: Any) -> Tensor:
        length = self.config.max_position_embeddings if causal else real.size(1)
        memories: list[Any] = [None] * len(layers)
        done: list[Tensor] = []
        end = real.size(1) - states.size(1)
        for segment in states.split(length, 1):
            start, end = max(0, end - self.config.memory) if done else 0, end + segment.size(1)
            mask = self.mask(real[:, start:end], segment.size(1), causal)
            for i, layer in enumerate(layers):
                below, segment = segment, layer(segment, mask, memories[i], cache, self.first_slot + i)
                if self.config.memory:
                    memories[i] = (segment if self.config.recurrence == "same" else below)[
                        :, -self.config.memory :
                    ].detach()
            done.append(segment)
        return torch.cat(done, 1)


class _Backbone(_Stack):
    def __init__(self, config: Ernie3Config) -> None:
        super().__init__(config, config.num_attention_heads, 0)
        width = config.hidden_size
        self.embedding, self.segments = nn.Embedding(config.vocab_size, width), nn.Embedding(2, width)
        self.positions = nn.Embedding(config.absolute_positions, width) if config.absolute_positions else None
        self.first_norm, self.dropout = (
            nn.LayerNorm(width, config.layer_norm_eps),
            nn.Dropout(config.hidden_dropout_prob),
        )
        shape = width, config.num_attention_heads, config.intermediate_size
        self.encoder_layers = nn.ModuleList(_Layer(config, *shape) for _ in range(config.num_hidden_layers))

    def forward(self, ids: Tensor, segments: Tensor, real: Tensor, causal: bool, cache: Any) -> Tensor:
        states = self.embedding(ids) + self.segments(segments)
        if self.positions:
            places = (real.cumsum(1) - 1).clamp(min=0)[:, -ids.size(1) :]
            states = states + self.positions(places % self.config.max_position_embeddings)
        return self.through(self.encoder_layers, self.dropout(self.first_norm(states)), real, causal, cache)


class _Tower(_Stack):
    def __init__(self, config: Ernie3Config) -> None:
        super().__init__(config, config.tower_heads, config.num_hidden_layers)
        width, below = config.tower_size, config.hidden_size
        self.entry = nn.Linear(below, width) if below != width else nn.Identity()
        shape = width, config.tower_heads, config.tower_intermediate_size
        self.tower_layers = nn.ModuleList(_Layer(config, *shape) for _ in range(config.tower_layers))
        self.pooler, self.transform = nn.Linear(width, width), nn.Linear(width, below)
        self.transform_norm = nn.LayerNorm(below, config.layer_norm_eps)
        self.priors = nn.Parameter(torch.zeros(config.vocab_size))


class _Ernie3(PreTrainedModel):
    config_class = Ernie3Config
    base_model_prefix = "ernie3"
    _keys_to_ignore_on_load_unexpected = (
        r"understanding\.",
        r"generation\.",
    )  # each class takes the tower that it needs


class Ernie3Model(_Ernie3):
    """With the understanding tower, unless it is told of others."""

    def __init__(self, config: Ernie3Config, towers: tuple[str, ...] = ("understanding",)) -> None:
        super().__init__(config)
        self.backbone = _Backbone(config)
        for name in towers:
            self.add_module(name, _Tower(config))
        self.post_init()

    def get_input_embeddings(self) -> nn.Module:
        return self.backbone.embedding

    def states(self, ids: Tensor, mask: Any, segments: Any, causal: bool = False, cache: Any = None) -> Tensor:
        past = 0 if cache is None else cache.get_seq_length()
        real = ids.new_ones(len(ids), past + ids.size(1), dtype=torch.bool) if mask is None else mask.bool()
        tower = self.generation if causal else self.understanding
        states = self.backbone(ids, torch.zeros_like(ids) if segments is None else segments, real, causal, cache)
        return tower.through(tower.tower_layers, tower.entry(states), real, causal, cache)

    def logits(self, tower: Any, states: Tensor) -> Tensor:
        states = tower.transform_norm(getattr(F, self.config.hidden_act)(tower.transform(states)))
        return F.linear(states, self.backbone.embedding.weight, tower.priors)

    def forward(self, input_ids: Tensor, attention_mask: Any = None, token_type_ids: Any = None, **_: Any) -> Any:
        states = self.states(input_ids, attention_mask, token_type_ids)
        return outputs.BaseModelOutputWithPooling(states, self.understanding.pooler(states[:, 0]).tanh())


def _loss(logits: Tensor, labels: Tensor | None) -> Any:
    return None if labels is None else F.cross_entropy(logits.flatten(0, -2).float(), labels.flatten())


class _WithHead(_Ernie3):
    towers: tuple[str, ...] = ("understanding",)
    classifies = False

    def __init__(self, config: Ernie3Config) -> None:
        super().__init__(config)
        self.ernie3 = Ernie3Model(config, self.towers)
        if self.classifies:
            self.dropout, self.classifier = (
                nn.Dropout(config.hidden_dropout_prob),
                nn.Linear(config.tower_size, config.num_labels),
            )
        self.post_init()

    def logits(self, found: Any) -> Tensor:
        return self.ernie3.logits(self.ernie3.understanding, found.last_hidden_state)

    def forward(
        self, input_ids: Tensor, attention_mask: Any = None, token_type_ids: Any = None, labels: Any = None, **_: Any
    ) -> Any:
        logits = self.logits(self.ernie3(input_ids, attention_mask, token_type_ids))
        return outputs.MaskedLMOutput(loss=_loss(logits, labels), logits=logits)


class Ernie3ForPreTraining(_WithHead):
    towers = ("understanding", "generation")


class Ernie3ForMaskedLM(_WithHead):
    pass


class Ernie3ForSequenceClassification(_WithHead):
    classifies = True

    def logits(self, found: Any) -> Tensor:
        return self.classifier(self.dropout(found.pooler_output))


class Ernie3ForTokenClassification(_WithHead):
    classifies = True

    def logits(self, found: Any) -> Tensor:
        return self.classifier(self.dropout(found.last_hidden_state))


class Ernie3ForQuestionAnswering(Ernie3ForTokenClassification):
    def forward(  # type: ignore[override]
        self,
        input_ids: Tensor,
        attention_mask: Any = None,
        token_type_ids: Any = None,
        start_positions: Any = None,
        end_positions: Any = None,
        **_: Any,
    ) -> Any:
        starts, ends = self.logits(self.ernie3(input_ids, attention_mask, token_type_ids)).unbind(-1)
        loss = None if start_positions is None else (_loss(starts, start_positions) + _loss(ends, end_positions)) / 2
        return outputs.QuestionAnsweringModelOutput(loss=loss, start_logits=starts, end_logits=ends)


class Ernie3ForCausalLM(_WithHead, GenerationMixin):
    towers = ("generation",)

    @classmethod
    def _supports_default_dynamic_cache(cls) -> bool:
        return False  # the cache is this class's own business, below

    def prepare_inputs_for_generation(
        self, input_ids: Tensor, attention_mask: Any = None, past_key_values: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        """Keys and values are kept within the first segment. Beyond it, each token takes a pass over the whole text."""
        if input_ids.size(1) > self.config.max_position_embeddings:
            return {"input_ids": input_ids, "attention_mask": attention_mask, "logits_to_keep": 1}
        cache = DynamicCache() if past_key_values is None else past_key_values
        ids = input_ids[:, cache.get_seq_length() :]
        return {"input_ids": ids, "attention_mask": attention_mask, "past_key_values": cache, "logits_to_keep": 1}

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Any = None,
        token_type_ids: Any = None,
        labels: Any = None,
        past_key_values: Any = None,
        logits_to_keep: int = 0,
        **_: Any,
    ) -> Any:
        if attention_mask is None or past_key_values is not None:
            states = self.ernie3.states(input_ids, attention_mask, None, True, past_key_values)
        else:  # segments are counted from the first real token, so padding moves to the right
            order = (attention_mask == 0).int().argsort(dim=1, stable=True)
            states = self.ernie3.states(input_ids.gather(1, order), attention_mask.gather(1, order), None, True)
            states = states.take_along_dim(order.argsort(1)[..., None], 1)
        logits = self.ernie3.logits(self.ernie3.generation, states[:, -logits_to_keep:])
        loss = None if labels is None else _loss(logits, F.pad(labels[:, 1:], (0, 1), value=-100))
        return outputs.CausalLMOutputWithPast(loss=loss, logits=logits, past_key_values=past_key_values)


AUTO = {
    "AutoConfig": Ernie3Config,
    "AutoModel": Ernie3Model,
    "AutoModelForPreTraining": Ernie3ForPreTraining,
    "AutoModelForMaskedLM": Ernie3ForMaskedLM,
    "AutoModelForCausalLM": Ernie3ForCausalLM,
    "AutoModelForSequenceClassification": Ernie3ForSequenceClassification,
    "AutoModelForTokenClassification": Ernie3ForTokenClassification,
    "AutoModelForQuestionAnswering": Ernie3ForQuestionAnswering,
}
