"""One pipeline stage of the model. With one process it is the whole model.

Megatron's schedules pass a single tensor between stages, so the encoder's and the decoder's states travel together
as [encoder length + decoder length, batch, hidden]. A GPT is the case with no encoder.
"""

from functools import partial
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from megatron.core import parallel_state, tensor_parallel
from megatron.core.dist_checkpointing import ShardedObject
from megatron.core.distributed import finalize_model_grads
from megatron.core.enums import ModelType
from megatron.core.models.common.embeddings import RotaryEmbedding
from megatron.core.transformer import MegatronModule, TransformerConfig
from megatron.core.transformer.utils import sharded_state_dict_default
from torch import Tensor, nn

from training.data import Batch
from training.layout import VOCABULARY_MULTIPLE, Layout
from training.model.constants import ROTARY_BASE
from training.model.layers import Norm, PositionBias, layer
from training.objectives.example import IGNORED
from training.recipe import Depth, Recipe

_STACKS = ("encoder_layers", "decoder_layers")
_COPIED_ACROSS_STAGES = ("embedding.", "encoder_bias.", "decoder_bias.")


def _configure(recipe: Recipe, layout: Layout) -> TransformerConfig:
    dtype = torch.bfloat16 if layout.bf16 else torch.float32
    return TransformerConfig(
        num_layers=layout.pipeline,  # Megatron only checks that it divides: `Stage` places the layers itself
        hidden_size=recipe.model.hidden,
        num_attention_heads=recipe.model.heads,
        ffn_hidden_size=recipe.model.feed_forward,
        gated_linear_unit=True,
        activation_func=partial(F.gelu, approximate="tanh") if recipe.has_encoder else F.silu,
        add_bias_linear=False,
        hidden_dropout=0.0,
        attention_dropout=0.0,
        tensor_model_parallel_size=layout.tensor,
        pipeline_model_parallel_size=layout.pipeline,
        bf16=layout.bf16,
        params_dtype=dtype,
        pipeline_dtype=dtype,
        use_cpu_initialization=not layout.gpu,
        perform_initialization=False,
        calculate_per_token_loss=True,
        finalize_model_grads_func=_finalize_gradients,
    )


def _finalize_gradients(chunks: list[nn.Module], *args: Any, **kwargs: Any) -> None:
    finalize_model_grads(chunks, *args, **kwargs)
    for module in chunks[0].modules():
        if isinstance(module, PositionBias):
            gradient = module.weight.main_grad  # type: ignore[attr-defined]
            dist.all_reduce(gradient, group=parallel_state.get_pipeline_model_parallel_group())


class Stage(MegatronModule):
    model_type = ModelType.encoder_or_decoder
    share_embeddings_and_output_weights = True

    def __init__(self, recipe: Recipe, depth: Depth, vocabulary_size: int, layout: Layout) -> None:
        super().__init__(config := _configure(recipe, layout))
        self.pre_process = parallel_state.is_pipeline_first_stage()
        self.post_process = parallel_state.is_pipeline_last_stage()
        self.has_encoder = recipe.has_encoder
        self.received: Any = None  # from the stage before

        # Layers are named by their place in the whole model, so a checkpoint's keys do not depend on the layout.
        rank, total = parallel_state.get_pipeline_model_parallel_rank(), depth.encoder + depth.decoder
        mine = range(rank * total // layout.pipeline, (rank + 1) * total // layout.pipeline)
        encoder_layer = partial(layer, config, causal=False, cross=False)
        decoder_layer = partial(layer, config, causal=True, cross=self.has_encoder)
        self.encoder_layers = nn.ModuleDict({str(i): encoder_layer() for i in mine if i < depth.encoder})
        self.decoder_layers = nn.ModuleDict(
            {str(i - depth.encoder): decoder_layer() for i in mine if i >= depth.encoder}
        )
        self.encoder_norm = Norm(config) if depth.encoder - 1 in mine else nn.Identity()
        if self.has_encoder:
            self.encoder_bias, self.decoder_bias = PositionBias(config, False), PositionBias(config, True)
        else:
            self.rotary = RotaryEmbedding(config.kv_channels, 1.0, rotary_base=ROTARY_BASE)
        if self.pre_process or self.post_process:
            rows = -(-vocabulary_size // VOCABULARY_MULTIPLE) * VOCABULARY_MULTIPLE
            self.embedding = tensor_parallel.VocabParallelEmbedding(
                rows, config.hidden_size, init_method=config.init_method, config=config
            )
            self.embedding.weight.shared = not self.pre_process
        if self.post_process:
            self.decoder_norm = Norm(config)
        # Megatron marks the weights that it splits only when it also initialises them, which `initialise` does.
        for module in self.modules():
            if isinstance(module, tensor_parallel.ColumnParallelLinear | tensor_parallel.VocabParallelEmbedding):
                tensor_parallel.set_tensor_model_parallel_attributes(module.weight, True, 0, 1)
            elif isinstance(module, tensor_parallel.RowParallelLinear):
                tensor_parallel.set_tensor_model_parallel_attributes(module.weight, True, 1, 1)

    def set_input_tensor(self, tensors: list[Tensor | None]) -> None:
        self.received = tensors[0]

    def shared_embedding_or_output_weight(self) -> Tensor:
        return self.embedding.weight

    def states(self, batch: Batch) -> Tensor:
        """What the next stage needs or, on the last stage, the decoder's final states."""
        hidden = self.embedding(torch.cat([batch.encoder, batch.decoder])) if self.pre_process else self.received
        encoded, decoded = hidden.split([len(batch.encoder), len(batch.decoder)])
        if self.encoder_layers:
            bias = self.encoder_bias(len(encoded))
            for block in self.encoder_layers.values():
                encoded, _ = block(encoded, bias)
            encoded = self.encoder_norm(encoded)
        if self.decoder_layers:
            if self.has_encoder:
                inputs = {"attention_mask": self.decoder_bias(len(decoded)), "context": encoded}
            else:
                inputs = {"rotary_pos_emb": self.rotary(len(decoded))}
            for block in self.decoder_layers.values():
                decoded, _ = block(decoded, **inputs)
        return self.decoder_norm(decoded) if self.post_process else torch.cat([encoded, decoded])

    def logits(self, states: Tensor) -> Tensor:
        """For this rank's share of the vocabulary."""
        return F.linear(tensor_parallel.copy_to_tensor_model_parallel_region(states), self.embedding.weight).float()

    def forward(self, batch: Batch) -> Tensor:
        """On the last stage, the summed loss of the labelled positions."""
        states = self.states(batch)
        if not self.post_process:
            return states
        labelled = batch.labels != IGNORED
        logits, labels = self.logits(states[labelled]), batch.labels[labelled]
        if self.config.tensor_model_parallel_size == 1:
            return F.cross_entropy(logits, labels, reduction="sum")
        return tensor_parallel.vocab_parallel_cross_entropy(logits, labels).sum()

    def sharded_state_dict(self) -> dict[str, Any]:
        metadata = {"dp_cp_group": parallel_state.get_data_parallel_group(with_context_parallel=True)}
        tensor_group = parallel_state.get_tensor_model_parallel_group()
        stacks = [(f"{s}.{number}", block) for s in _STACKS for number, block in getattr(self, s).items()]
        others = [(name, module) for name, module in self.named_children() if not isinstance(module, nn.ModuleDict)]
        shards: dict[str, Any] = {}
        for name, module in stacks + others:
            shards |= sharded_state_dict_default(module, f"{name}.", (), metadata, tensor_group)
        for name, shard in shards.items():
            if name.startswith(_COPIED_ACROSS_STAGES):
                shard.replica_id = (parallel_state.get_pipeline_model_parallel_rank(), *shard.replica_id[1:])
        return {name: shard for name, shard in shards.items() if not isinstance(shard, ShardedObject)}
