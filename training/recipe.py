"""The recipe of a T5 or a GPT: a model, an objective and a schedule. An encoder's has some of the same parts."""

from itertools import accumulate, pairwise
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from pipeline.settings.sections import Section
from pipeline.tokens.vocabulary import SENTINELS, read_pieces


class Widths(Section):
    hidden: int = Field(gt=0)
    heads: int = Field(gt=0)
    feed_forward: int = Field(gt=0)

    @model_validator(mode="after")
    def _heads_divide(self) -> Self:
        if self.hidden % (2 * self.heads):
            raise ValueError("hidden must be a multiple of twice the heads")
        return self


class Shape(Widths):
    norm: Literal["pre", "deep"] = "pre"  # Pre-LN, or DeepNorm


class Batches(Section):
    length: int = Field(ge=16)  # tokens that the encoder reads, or the decoder where there is no encoder
    batch: int = Field(gt=0)  # sequences in a step, over all processes
    micro_batch: int | None = Field(None, gt=0)  # sequences in one pass of one process
    held_out_examples: int = Field(256, gt=0)  # rounded up to whole batches
    blend: dict[str, PositiveFloat] = Field({})  # other workspaces, and their shares of the examples

    @model_validator(mode="after")
    def _leaves_a_share(self) -> Self:
        if sum(self.blend.values()) >= 1:
            raise ValueError("the shares in blend must add up to less than 1: the run's own workspace has the rest")
        return self


class Data(Batches):
    word_share: float = Field(0.5, ge=0, le=1)  # of the examples. The rest are in characters

    def pieces(self, shards: Path) -> list[str]:
        """The characters and words that the model has tokens for."""
        return read_pieces(shards, words=self.word_share > 0)


class Parallel(Section):
    """What the model needs at least. The settings of the section `train` replace it."""

    tensor: int = Field(1, ge=1)
    pipeline: int = Field(1, ge=1)


class Corruption(Section):
    mean_span: float = Field(3, ge=1)
    least_density: float = Field(0.15, gt=0, le=0.5)
    most_density: float = Field(0.4, gt=0, le=0.5)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.least_density > self.most_density:
            raise ValueError("least_density is above most_density")
        return self


class Depth(Section):
    """One stacking stage."""

    encoder: int = Field(0, ge=0)
    decoder: int = Field(0, ge=0)
    share: float = Field(1, gt=0)  # of the steps


class Schedule(Section):
    steps: int = Field(gt=0)
    learning_rate: float = Field(gt=0)
    optimiser: Literal["muon", "adamw", "scaled_adamw"] = "muon"
    momentum: float = Field(0.95, ge=0, lt=1)  # Muon's
    embedding_factor: float = Field(6, gt=0)  # of the learning rate. scaled_adamw has its own for every tensor
    warm_up: float = Field(0.03, ge=0, le=1)  # share of all steps
    re_warm_up: float = Field(0.01, ge=0, le=1)  # share of all steps, after each growth
    decay: float = Field(0.7, ge=0, le=1)  # share of the last stage over which the rate falls to zero
    weight_decay: float = Field(0.01, ge=0)
    growth: Literal["copy", "gated"] = "gated"
    gate_opening: float = Field(0.05, gt=0, le=1)  # share of all steps, over which gated layers come in
    stages: list[Depth] = Field(min_length=1)

    @model_validator(mode="after")
    def _only_grows(self) -> Self:
        if any(b.encoder < a.encoder or b.decoder < a.decoder for a, b in pairwise(self.stages)):
            raise ValueError("a stage has fewer layers than the one before it")
        if self.steps < len(self.stages):
            raise ValueError(f"{len(self.stages)} stages need at least {len(self.stages)} steps")
        return self

    def bounds(self) -> list[int]:
        """Stage k, counted from 1, takes the model from step `bounds[k - 1]` to step `bounds[k]`."""
        shares = list(accumulate(stage.share for stage in self.stages))
        spare = self.steps - len(shares)
        return [0, *(k + round(spare * share / shares[-1]) for k, share in enumerate(shares, 1))]

    def rate(self, step: int, stage: int) -> float:
        """For the update that follows `step`. Each stage warms up again, and only the last one decays."""
        start, end = self.bounds()[stage - 1 : stage + 1]
        factor = min(1, (step - start + 1) / max(1, (self.re_warm_up if stage > 1 else self.warm_up) * self.steps))
        if stage == len(self.stages):
            factor = min(factor, (end - step) / max(1, self.decay * (end - start)))
        return self.learning_rate * factor

    def gate(self, step: int, stage: int) -> float:
        """How much the stage's new layers count after `step`: nothing at first, and fully before the stage ends."""
        start, end = self.bounds()[stage - 1 : stage + 1]
        opening = min(self.gate_opening * self.steps, end - start - 1)
        return 1 if self.growth == "copy" or step - start >= opening else (step - start) / opening


class Recipe(Section):
    objective: Literal["span_corruption", "causal"]
    model: Shape
    data: Data
    schedule: Schedule
    corruption: Corruption = Corruption()
    parallel: Parallel = Parallel()
    seed: int = Field(0, ge=0)

    @property
    def has_encoder(self) -> bool:
        return self.objective == "span_corruption"

    @model_validator(mode="after")
    def _fits_objective(self) -> Self:
        if any(bool(stage.encoder) != self.has_encoder for stage in self.schedule.stages):
            raise ValueError(f"{self.objective} needs {'' if self.has_encoder else 'no '}encoder layers in each stage")
        if not all(stage.decoder for stage in self.schedule.stages):
            raise ValueError(f"{self.objective} needs decoder layers in each stage")
        if self.model.norm == "deep" and not self.has_encoder:
            raise ValueError("a DeepNorm model with no encoder cannot be exported to transformers")
        density, span = self.corruption.most_density, self.corruption.mean_span
        if self.has_encoder and self.data.length * density / (span * (1 - density) + density) >= SENTINELS:
            raise ValueError(f"this length and density need more than the tokenizer's {SENTINELS} sentinels")
        return self
