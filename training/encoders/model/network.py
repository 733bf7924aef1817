"""An encoder, with a tower on it that has the heads. BERT's tower has no layers.

CLOWER has a second encoder and tower for words, and ERNIE 3.0 a second tower for generation. Tensor parallelism splits
the layers' matrices and the vocabulary, and every rank has all the rest.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from megatron.core import parallel_state, tensor_parallel
from megatron.core.enums import ModelType
from megatron.core.transformer import MegatronModule, TransformerConfig
from megatron.core.transformer.utils import make_sharded_tensors_for_checkpoint
from torch import Tensor, nn

from training.encoders.data.batch import Batch, Inputs, Target
from training.encoders.data.batches import Batches
from training.encoders.model.layer import ACTIVATIONS, Layer, Run, both_ways, left_to_right, norm
from training.encoders.recipe import MOST_TASKS, EncoderRecipe
from training.layout import Layout, embedding_rows
from training.model.attention import PositionBias
from training.model.configuration import configure
from training.model.loss import summed_loss
from training.recipe import Widths

# The dimension that tensor parallelism splits, by the end of a parameter's name.
_SPLIT = {"linear_qkv.weight": 0, "linear_qkv.bias": 0, "linear_fc1.weight": 0, "linear_fc1.bias": 0}
_SPLIT |= {
    "linear_proj.weight": 1,
    "linear_fc2.weight": 1,
    "embedding.weight": 0,
    "relative_bias.weight": 0,
    "priors": 0,
}


class Encoder(nn.Module):
    def __init__(self, config: TransformerConfig, recipe: EncoderRecipe, depth: int, size: int, layout: Layout) -> None:
        super().__init__()
        table, self.size = partial(nn.Embedding, embedding_dim=config.hidden_size, dtype=config.params_dtype), size
        self.embedding = tensor_parallel.VocabParallelEmbedding(
            embedding_rows(size), config.hidden_size, init_method=config.init_method, config=config
        )
        self.segments = table(2)
        self.positions = table(recipe.positions) if recipe.positions else None
        self.tasks = table(MOST_TASKS) if recipe.model.task_embeddings else None
        self.first_norm = norm(config)
        self.relative_bias = PositionBias(config, causal=False) if recipe.model.towers else None
        self.encoder_layers = nn.ModuleList(Layer(config, layout.recompute) for _ in range(depth))

    def embed(self, inputs: Inputs, task: int) -> Tensor:
        states = self.embedding(inputs.tokens) + self.segments(inputs.segments)
        states = states + self.positions(inputs.positions) if self.positions else states
        return self.first_norm(states + self.tasks.weight[task] if self.tasks else states)


class Tower(nn.Module):
    def __init__(self, config: TransformerConfig, encoder: Encoder, depth: int, layout: Layout) -> None:
        super().__init__()
        linear, width = partial(nn.Linear, dtype=config.params_dtype), config.hidden_size
        rows, below = encoder.embedding.weight.shape
        self.activation = config.activation_func
        self.entry = linear(below, width) if below != width else nn.Identity()
        self.relative_bias = PositionBias(config, causal=False) if depth else None
        self.tower_layers = nn.ModuleList(Layer(config, layout.recompute) for _ in range(depth))
        self.pooler, self.transform, self.transform_norm = (
            linear(width, width),
            linear(width, below),
            norm(config, below),
        )
        self.priors = nn.Parameter(torch.empty(rows, dtype=config.params_dtype))  # the bias of the tokens' logits


@dataclass
class Output:
    """What an objective's loss reads. `examples` and `at` name tokens."""

    all: Tensor  # [sequence, rows, width]
    first: Tensor
    encoder: Encoder
    tower: Tower
    in_words: Output | None = None

    def states(self, examples: Tensor, at: Tensor) -> Tensor:
        # An embedding's gradient, unlike an index's, is summed in a fixed order.
        return nn.functional.embedding(self.first[examples] + at * self.all.size(1), self.all.flatten(0, 1))

    def pooled(self, examples: Tensor, at: Tensor) -> Tensor:
        return self.tower.pooler(self.states(examples, at)).tanh()

    def transformed(self, examples: Tensor, at: Tensor) -> Tensor:
        """What tokens are predicted from."""
        return self.tower.transform_norm(self.tower.activation(self.tower.transform(self.states(examples, at))))

    def token_loss(self, target: Target) -> Tensor:
        states = tensor_parallel.copy_to_tensor_model_parallel_region(self.transformed(target.examples, target.at))
        return summed_loss(states, self.encoder.embedding.weight, target.values, self.encoder.size, self.tower.priors)


class Network(MegatronModule):
    model_type = ModelType.encoder_or_decoder
    share_embeddings_and_output_weights = False  # across pipeline stages, of which it has one
    pre_process = post_process = True

    def __init__(self, data: Batches, stacking_stage: int, layout: Layout) -> None:
        recipe, vocabulary = data.recipe, data.train.vocabulary
        shape, towers = recipe.model, recipe.model.towers

        def configured(widths: Widths) -> TransformerConfig:
            own = {"activation_func": ACTIVATIONS[shape.activation], "layernorm_epsilon": shape.epsilon}
            return configure(widths, layout, **own)

        super().__init__(config := configured(shape))
        self._recipe, self._tasks = recipe, data.tasks
        self.depth = recipe.schedule.stages[stacking_stage - 1]
        self.depth_before = recipe.schedule.stages[max(0, stacking_stage - 2)]
        self.gate = 1.0  # how much the layers count that are new in this stacking stage
        self.backbone = Encoder(config, recipe, self.depth.encoder, vocabulary.size, layout)
        tower = partial(Tower, configured(towers or shape), self.backbone, towers.layers if towers else 0, layout)
        self.understanding = tower()
        self.generation = tower() if towers and not towers.shared else None
        if shape.words:
            self.words = Encoder(config, recipe, self.depth.encoder, vocabulary.size + len(vocabulary.words), layout)
            self.word_tower = Tower(config, self.words, 0, layout)
        torch.manual_seed(recipe.seed)  # for a head of the user's that has more than matrices
        widths = {"transformed": shape.hidden}
        heads = {
            o.name: o.head(widths.get(o.reads, (towers or shape).hidden), data.train) for t in data.tasks for o in t
        }
        self.heads = nn.ModuleDict({f"of_{name}": head.to(config.params_dtype) for name, head in heads.items() if head})
        for name, weight in self.named_parameters():
            split = next((_SPLIT[end] for end in _SPLIT if name.endswith(end) and not name.startswith("heads.")), None)
            vars(weight).update(tensor_model_parallel=split is not None, partition_dim=split)

    def set_input_tensor(self, tensors: Any) -> None:
        """Megatron's schedule calls this even where there is no stage before."""

    def output(self, batch: Batch) -> Output:
        generates = self._tasks[batch.task][0].generates
        tower = (generates and self.generation) or self.understanding
        output = self._through(self.backbone, tower, batch.inputs, batch.task, generates)
        if batch.in_words:
            output.in_words = self._through(self.words, self.word_tower, batch.in_words, batch.task, False)
        return output

    def _through(self, encoder: Encoder, tower: Tower, inputs: Inputs, task: int, generates: bool) -> Output:
        def stack(layers: list[Run], bias: PositionBias | None, states: Tensor) -> Tensor:
            if generates and self._recipe.model.towers:
                return left_to_right(layers, bias, states, self._recipe.data.length, self._recipe.model.towers)
            return both_ways(layers, bias, states, inputs.examples) if layers else states

        own: Any = encoder.encoder_layers
        layers: list[Any] = [
            partial(x.run, gate=1 if i < self.depth_before.encoder else self.gate) for i, x in enumerate(own)
        ]
        states = stack(layers, encoder.relative_bias, encoder.embed(inputs, task))
        own = tower.tower_layers
        return Output(
            stack([x.run for x in own], tower.relative_bias, tower.entry(states)), inputs.first, encoder, tower
        )

    def forward(self, batch: Batch) -> Tensor:
        """The summed loss of each of the task's objectives."""
        output, heads = self.output(batch), dict(self.heads.items())
        nothing = output.all.flatten()[:0].sum().float()  # an objective may have no label in a pass
        return torch.stack(
            [
                o.loss(heads.get(f"of_{o.name}"), output, batch.targets[o.name]) if o.name in batch.targets else nothing
                for o in self._tasks[batch.task]
            ]
        )

    def idle(self, task: int) -> tuple[str, ...]:
        """How the names of the parameters start that a step of this task does not reach."""
        objectives = self._tasks[task]
        idle = [f"heads.{name}." for name in self.heads if name not in [f"of_{o.name}" for o in objectives]]
        if self.generation:
            idle.append("understanding." if objectives[0].generates else "generation.")
        if not any("words" in objective.needs for objective in objectives):
            idle += ["words.", "word_tower."]
        return tuple(idle)

    def sharded_state_dict(self) -> dict[str, Any]:
        """Where in the whole model each parameter of this process lies."""
        weights = dict(self.named_parameters())
        split = {name: weight.partition_dim for name, weight in weights.items() if weight.tensor_model_parallel}
        tensor, data = parallel_state.get_tensor_model_parallel_group(), parallel_state.get_data_parallel_group(True)
        return make_sharded_tensors_for_checkpoint(weights, "", split, tp_group=tensor, dp_cp_group=data)
