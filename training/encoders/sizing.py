"""An encoder's parameters, FLOPs and memory, by arithmetic alone. The objectives' small heads do not count."""

from collections.abc import Sequence

from training.encoders.recipe import MOST_TASKS, EncoderRecipe
from training.encoders.turns import phases
from training.layout import Layout, embedding_rows
from training.model.constants import POSITION_BUCKETS
from training.recipe import Depth, Widths
from training.sizing import Memory, positions_at_once

_USUAL_DENSITY = 0.15


def _matrices(widths: Widths) -> int:
    return widths.hidden * (4 * widths.hidden + 2 * widths.feed_forward)


def _stacks(recipe: EncoderRecipe, depth: Depth, towers: int) -> list[tuple[Widths, int]]:
    own = recipe.model.towers
    return [(recipe.model, depth.encoder), *([(own, own.layers)] * towers if own else [])]


def parameters(recipe: EncoderRecipe, depth: Depth, vocabulary_size: int) -> int:
    shape, towers = recipe.model, recipe.model.towers
    count, width = 1 + bool(towers and not towers.shared), (towers or shape).hidden
    layers = sum(
        layers * (_matrices(own) + 9 * own.hidden + own.feed_forward) + bool(towers) * own.heads * POSITION_BUCKETS
        for own, layers in _stacks(recipe, depth, count)
    )
    tables = shape.hidden * (vocabulary_size + recipe.positions + 4 + MOST_TASKS * shape.task_embeddings)
    heads = (width + 1) * (width + shape.hidden) + 2 * shape.hidden + vocabulary_size
    heads += (shape.hidden + 1) * width * (width != shape.hidden)
    one = layers + tables + count * heads
    return 2 * one + shape.words * (shape.hidden + 1) if shape.words else one


def flops(recipe: EncoderRecipe, depth: Depth, lengths: Sequence[int], predicted: float, vocabulary_size: int) -> float:
    """Of one encoder and tower on examples of these lengths, forward and backward."""
    squares = sum(length * min(length, recipe.data.length) for length in lengths)
    layers = sum(n * (sum(lengths) * _matrices(own) + 2 * squares * own.hidden) for own, n in _stacks(recipe, depth, 1))
    return 6 * (
        layers + predicted * recipe.model.hidden * (vocabulary_size + (recipe.model.towers or recipe.model).hidden)
    )


def _examples(recipe: EncoderRecipe) -> list[tuple[int, float]]:
    """For each task, the most tokens of an example, and how many of them are predicted."""
    found: list[tuple[int, float]] = []
    for task in recipe.tasks.values():
        options = {entry["use"]: entry for entry in task.objectives}
        length = recipe.data.length * (options["generation"].get("segments", 2) if "generation" in options else 1)
        density = 1 if "generation" in options else options.get("masking", {}).get("density", _USUAL_DENSITY)
        found.append((length, length * density))
    return found


def _shares(recipe: EncoderRecipe) -> list[float]:
    return (phases(recipe).sum(0) / recipe.schedule.steps).tolist()


def flops_by_stage(recipe: EncoderRecipe, vocabulary_size: int) -> list[float]:
    """Of a mean step, if every example had its full length."""
    sizes = [vocabulary_size, *[vocabulary_size + recipe.model.words] * bool(recipe.model.words)]
    tasks = list(zip(_shares(recipe), _examples(recipe), strict=True))
    return [
        recipe.data.batch
        * sum(share * flops(recipe, depth, [n], predicted, size) for share, (n, predicted) in tasks for size in sizes)
        for depth in recipe.schedule.stages
    ]


def characters_in_example(recipe: EncoderRecipe) -> float:
    return sum(share * length for share, (length, _) in zip(_shares(recipe), _examples(recipe), strict=True))


def memory(recipe: EncoderRecipe, vocabulary_size: int, layout: Layout) -> Memory:
    """At the final depth, for the task with the longest examples."""
    depth, shape, size = recipe.schedule.stages[-1], recipe.model, 2 if layout.bf16 else 4
    encoders, rows = 1 + bool(shape.words), embedding_rows(vocabulary_size + shape.words) / layout.tensor
    weights = parameters(recipe, depth, vocabulary_size) / layout.tensor
    matrices = encoders * sum(n * _matrices(own) for own, n in _stacks(recipe, depth, 2)) / layout.tensor
    moments = 2 * weights - min(matrices, weights) * (recipe.schedule.optimiser == "muon")

    def kept(own: Widths, recompute: str) -> float:
        """Numbers that a layer keeps for each token."""
        split = 5 * own.hidden + own.feed_forward * (recompute == "norms")
        return own.hidden if recompute == "layers" else 4 * own.hidden + split / layout.tensor

    length, predicted = (layout.micro_batch * count for count in max(_examples(recipe)))
    layers = sum(n * kept(own, layout.recompute) for own, n in _stacks(recipe, depth, 1))
    masks = recipe.data.length * (shape.heads / layout.tensor if layout.gpu and shape.towers else 1)
    activations = encoders * size * (length * (layers + 2 * shape.hidden + masks) + 4 * predicted * shape.hidden)
    in_layer = size * length * (4 * shape.feed_forward / layout.tensor + 3 * shape.hidden)
    in_layer += size * length * kept(shape, "norms") * (layout.recompute == "layers")
    in_loss = rows * (min(positions_at_once(layout.gpu), predicted) * (4 + size) + shape.hidden * 4)
    working = max(in_layer, in_loss) + size * rows * shape.hidden
    return Memory(
        size * weights, 4 * weights, 4 * (moments + weights * layout.bf16) / layout.data, activations, working
    )
