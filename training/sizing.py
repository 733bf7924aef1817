"""A recipe's parameters, FLOPs and memory, by arithmetic alone."""

from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from training.layout import Layout, embedding_rows
from training.model.constants import POSITION_BUCKETS
from training.objectives.choice import objective_of
from training.objectives.example import PLACES, usual_characters
from training.recipe import Depth, Recipe, Schedule

TOLERANCE = 0.15  # of the memory figure


def positions_at_once(gpu: bool) -> int:
    """In the loss. A CPU's logits should stay in its cache, and a GPU needs many to be busy."""
    return 4096 if gpu else 256


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.{2 if size < 1e10 else 1}f} GB"


def _matrices(recipe: Recipe, encoders: int, decoders: int) -> int:
    """The weights of these layers, but for their norms."""
    hidden = recipe.model.hidden
    attentions = encoders + decoders * (1 + recipe.has_encoder)
    return attentions * 4 * hidden**2 + (encoders + decoders) * 3 * hidden * recipe.model.feed_forward


def parameters(recipe: Recipe, depth: Depth, vocabulary_size: int) -> int:
    norms = 2 * depth.encoder + (2 + recipe.has_encoder) * depth.decoder + 1 + recipe.has_encoder
    tables = 2 * recipe.has_encoder * recipe.model.heads * POSITION_BUCKETS
    return _matrices(recipe, depth.encoder, depth.decoder) + (vocabulary_size + norms) * recipe.model.hidden + tables


def flops_by_stage(recipe: Recipe, vocabulary_size: int) -> list[float]:
    """Of one step, forward and backward. Padding, recomputation and the optimiser do not count."""
    objective, hidden = objective_of(recipe), recipe.model.hidden
    read, plain = objective.encoder_length, _matrices(recipe, 1, 0)

    def products(depth: Depth, written: int) -> float:
        encoder = read * (plain + 2 * read * hidden)
        decoder = written * (plain + written * hidden)  # causal attention needs half of its scores
        across = 2 * hidden * (hidden * (read + written) + read * written) if read else 0
        return depth.encoder * encoder + depth.decoder * (decoder + across) + written * hidden * vocabulary_size

    labels = [objective.sizes(place)[1] for place in PLACES]
    return [6 * recipe.data.batch * fmean(products(d, written) for written in labels) for d in recipe.schedule.stages]


def characters_in_example(recipe: Recipe) -> float:
    return usual_characters(objective_of(recipe), recipe.data.word_share)


def steps_by_stage(schedule: Schedule) -> list[int]:
    return [end - start for start, end in pairwise(schedule.bounds())]


class Memory(NamedTuple):
    """Bytes in one process."""

    weights: float
    gradients: float
    optimiser: float
    activations: float  # kept for the backward pass
    working: float  # the largest temporary tensors

    @property
    def total(self) -> float:
        return sum(self)


def memory(recipe: Recipe, vocabulary_size: int, layout: Layout) -> Memory:
    """At the final depth, in the pipeline stage that needs most."""
    return max((_memory_of(rank, recipe, vocabulary_size, layout) for rank in range(layout.pipeline)), key=sum)


def _memory_of(rank: int, recipe: Recipe, vocabulary_size: int, layout: Layout) -> Memory:
    depth, hidden, wide = recipe.schedule.stages[-1], recipe.model.hidden, recipe.model.feed_forward
    mine, last, size = layout.layers_of(rank, depth), rank == layout.pipeline - 1, 2 if layout.bf16 else 4
    encoders = sum(layer < depth.encoder for layer in mine)
    decoders = len(mine) - encoders

    rows = embedding_rows(vocabulary_size) / layout.tensor * (rank == 0 or last)
    matrices = _matrices(recipe, encoders, decoders) / layout.tensor
    weights = matrices + rows * hidden
    moments = 2 * weights - matrices * (recipe.schedule.optimiser == "muon")
    optimiser = 4 * (moments + weights * layout.bf16) / layout.data

    # Tokens of the largest pass, and the numbers that a layer keeps for each.
    objective, passes = objective_of(recipe), recipe.data.batch // layout.data // layout.micro_batch
    encoder_length, decoder_length = objective.encoder_length, objective.sizes(0)[1]
    read, written = (layout.micro_batch * length / layout.tensor for length in (encoder_length, decoder_length))
    deep = recipe.model.norm == "deep"
    each = (6 + 4 * deep) * hidden + 2 * wide * (layout.recompute == "norms")
    encoder = read * each
    decoder = written * (each + (4 + 2 * deep if read else 3) * hidden) + read * 2 * hidden
    layers = encoders * encoder + decoders * decoder
    ends = 3 * (read + written) * hidden
    if layout.recompute == "layers":
        layers = (encoders * read + decoders * written) * hidden
    # Masks. On a GPU the position bias is in them, for each head.
    squares = layout.micro_batch * (bool(encoders) * encoder_length**2 + bool(decoders) * decoder_length**2)
    heads = recipe.model.heads / layout.tensor if layout.gpu and read else 1
    masks = heads * squares + bool(decoders) * layout.micro_batch * encoder_length * decoder_length
    activations = size * (layers + ends + masks) * min(passes, layout.pipeline - rank)

    longest = max(read * bool(encoders), written * bool(decoders))
    in_layer = size * (longest * (8 * wide + 3 * hidden) + (layout.recompute == "layers") * max(encoder, decoder))
    in_layer += size * 2 * heads * squares * (heads > 1)
    positions = min(positions_at_once(layout.gpu), layout.micro_batch * decoder_length)
    in_loss = last * rows * (positions * (4 + size) + hidden * (4 + 2 * layout.bf16))
    return Memory(size * weights, 4 * weights, optimiser, activations, max(in_layer, in_loss) + size * rows * hidden)
