"""One pipeline stage of the model. With one process it is the whole model.

Megatron's schedules pass a single tensor between stages, so the encoder's and the decoder's states travel together
as [encoder length + decoder length, batch, hidden]. A GPT is the case with no encoder. Between matrices, a
tensor-parallel rank holds only its stretch of each sequence.
"""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from megatron.core import parallel_state, tensor_parallel
from megatron.core.enums import ModelType
from megatron.core.models.common.embeddings import RotaryEmbedding
from megatron.core.transformer import MegatronModule
from megatron.core.transformer.utils import sharded_state_dict_default
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from training.data.batch import Batch
from training.layout import Layout, embedding_rows
from training.model.attention import PositionBias, Reach
from training.model.configuration import configure
from training.model.constants import ROTARY_BASE, STACKS
from training.model.deepnorm import deepnorm
from training.model.layer import Layer, linears
from training.model.loss import summed_loss
from training.model.pointwise import Norm
from training.recipe import Recipe

_COPIED_ACROSS_STAGES = ("embedding.", "encoder_bias.", "decoder_bias.")


class Stage(MegatronModule):
    model_type = ModelType.encoder_or_decoder
    share_embeddings_and_output_weights = True

    def __init__(self, recipe: Recipe, stacking_stage: int, vocabulary_size: int, layout: Layout) -> None:
        gating = {"gated_linear_unit": True, "activation_func": F.gelu if recipe.has_encoder else F.silu}
        config = configure(recipe.model, layout, **gating, add_bias_linear=False, sequence_parallel=layout.tensor > 1)
        super().__init__(config)
        self.pre_process = parallel_state.is_pipeline_first_stage()
        self.post_process = parallel_state.is_pipeline_last_stage()
        self.has_encoder, self.vocabulary_size, self.layout = recipe.has_encoder, vocabulary_size, layout
        self.depth = depth = recipe.schedule.stages[stacking_stage - 1]
        self.depth_before = recipe.schedule.stages[max(0, stacking_stage - 2)]
        self.gate = 1.0  # how much the layers count that are new in this stacking stage
        self.received: Any = None  # from the stage before

        def layer(stack: str) -> Layer:
            alpha = deepnorm(recipe, stack).alpha if recipe.model.norm == "deep" else None
            return Layer(config, stack == "decoder" and self.has_encoder, alpha, layout.recompute)

        # Layers are named by their place in the whole model, so a checkpoint's keys do not depend on the layout.
        mine = layout.layers_of(parallel_state.get_pipeline_model_parallel_rank(), depth)
        self.encoder_layers = nn.ModuleDict({str(i): layer("encoder") for i in mine if i < depth.encoder})
        self.decoder_layers = nn.ModuleDict(
            {str(i - depth.encoder): layer("decoder") for i in mine if i >= depth.encoder}
        )
        self.encoder_norm = Norm(config) if depth.encoder - 1 in mine else nn.Identity()
        if self.has_encoder:
            self.encoder_bias, self.decoder_bias = PositionBias(config, False), PositionBias(config, True)
        else:
            alone = parallel_state.get_context_parallel_group()
            self.rotary = RotaryEmbedding(config.kv_channels, 1.0, rotary_base=ROTARY_BASE, cp_group=alone)
        if self.pre_process or self.post_process:
            self.embedding = tensor_parallel.VocabParallelEmbedding(
                embedding_rows(vocabulary_size), config.hidden_size, init_method=config.init_method, config=config
            )
            self.embedding.weight.shared = not self.pre_process
        if self.post_process:
            self.decoder_norm = Norm(config)
        # Megatron marks the weights that it splits only when it also initialises them, which `initialise` does.
        column, row = linears(config)
        split: Any = column, row, tensor_parallel.VocabParallelEmbedding, PositionBias
        for module in self.modules():
            if isinstance(module, split):
                module.weight.tensor_model_parallel, module.weight.partition_dim = True, int(type(module) is row)

    def set_input_tensor(self, tensors: list[Tensor | None]) -> None:
        self.received = tensors[0]

    def shared_embedding_or_output_weight(self) -> Tensor:
        return self.embedding.weight

    def states(self, batch: Batch) -> Tensor:
        """What the next stage needs or, on the last stage, the decoder's final states."""
        lengths = [len(batch.encoder), len(batch.decoder)]
        if self.pre_process:
            whole = self.embedding(torch.cat([batch.encoder, batch.decoder])).split(lengths)
            encoded, decoded = map(tensor_parallel.scatter_to_sequence_parallel_region, whole)
        else:
            encoded, decoded = self.received.split([length // self.layout.tensor for length in lengths])
        read, written, dtype = batch.encoder_documents, batch.decoder_documents, decoded.dtype
        if self.encoder_layers:
            reach = Reach.of(read, read, dtype, bias=self.encoder_bias(len(read)))
            encoded = self.encoder_norm(self._through("encoder", encoded, reach))
        if self.decoder_layers and self.has_encoder:
            reach = Reach.of(written, written, dtype, causal=True, bias=self.decoder_bias(len(written)))
            decoded = self._through("decoder", decoded, reach, None, encoded, Reach.of(written, read, dtype))
        elif self.decoder_layers:
            reach = Reach.of(written, written, dtype, causal=True)
            decoded = self._through("decoder", decoded, reach, self.rotary.get_emb(len(written)))
        if not self.post_process:
            return torch.cat([encoded, decoded])
        return tensor_parallel.gather_from_sequence_parallel_region(self.decoder_norm(decoded))

    def _through(self, stack: str, states: Tensor, *inputs: Any) -> Tensor:
        for number, layer in getattr(self, f"{stack}_layers").items():
            run = partial(checkpoint, layer, use_reentrant=False) if self.layout.recompute == "layers" else layer
            gated = self.gate < 1 and int(number) >= getattr(self.depth_before, stack)
            states = torch.lerp(states, run(states, *inputs), self.gate) if gated else run(states, *inputs)
        return states

    def forward(self, batch: Batch) -> Tensor:
        """On the last stage, the summed loss of the labelled positions."""
        states = self.states(batch)
        if not self.post_process:
            return states
        labelled = states.flatten(0, 1).index_select(0, batch.labelled)
        return summed_loss(labelled, self.embedding.weight, batch.labels, self.vocabulary_size)

    def sharded_state_dict(self) -> dict[str, Any]:
        """Where in the whole model each parameter of this process lies."""
        metadata = {"dp_cp_group": parallel_state.get_data_parallel_group(with_context_parallel=True)}
        tensor_group = parallel_state.get_tensor_model_parallel_group()
        layers = [(f"{s}_layers.{n}", layer) for s in STACKS for n, layer in getattr(self, f"{s}_layers").items()]
        others = [(name, module) for name, module in self.named_children() if not isinstance(module, nn.ModuleDict)]
        shards: dict[str, Any] = {}
        for name, module in layers + others:
            shards |= sharded_state_dict_default(module, f"{name}.", (), metadata, tensor_group)
        for name, shard in shards.items():
            if name.startswith(_COPIED_ACROSS_STAGES):
                shard.replica_id = (parallel_state.get_pipeline_model_parallel_rank(), *shard.replica_id[1:])
        return {name: shards[name] for name, _ in self.named_parameters()}
