"""The one function that turns measurements and settings into verdicts, for every command."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from pipeline.perplexity.sampling import combined, keep_chance
from pipeline.sampling import draw
from pipeline.settings.sections import Settings

REASONS = (
    "unreadable",
    "not_text",
    "too_large",
    "not_chinese",
    "too_short",
    "no_main_text",
    "garbled",
    "repetitive",
    "sensitive",
    "duplicate",
    "perplexity",
    "low_quality",
    "contaminated",
    "removed",
)
KEPT = -1


@dataclass(frozen=True)
class Rule:
    """Drops a document whose score is below, or above, the value of a setting."""

    stage: str
    score: str
    drops: Literal["below", "above"]
    key: str  # in the stage's section
    reason: str
    fixed_limit: float | None = None  # for a setting that is no number

    def limit(self, settings: Settings) -> float:
        return getattr(getattr(settings, self.stage), self.key) if self.fixed_limit is None else self.fixed_limit


# The first rule that a document breaks gives its reason.
RULES = (
    Rule("filter", "blocked", "above", "blocked_domains", "sensitive", fixed_limit=0),
    Rule("filter", "han_share", "below", "min_han_share", "not_chinese"),
    Rule("filter", "sensitive", "above", "max_sensitive", "sensitive"),
    Rule("filter", "garbled", "above", "max_garbled", "garbled"),
    Rule("filter", "chinese", "below", "min_chinese", "not_chinese"),
    Rule("filter", "repetition", "above", "max_repetition", "repetitive"),
    Rule("filter", "main_text", "below", "min_main_text", "no_main_text"),
    Rule("filter", "characters", "below", "min_characters", "too_short"),
    Rule("filter", "prose", "below", "min_prose", "no_main_text"),
    Rule("quality", "quality", "below", "threshold", "low_quality"),
)


@dataclass(frozen=True)
class Verdicts:
    """Arrays with a row for each document of a part."""

    reason: np.ndarray  # an index into REASONS, or KEPT
    duplicate_of: pa.ChunkedArray | None
    scores: dict[str, np.ndarray]  # NaN where an earlier stage dropped the document
    kept_after: dict[str, int]  # by stage

    @property
    def kept(self) -> np.ndarray:
        return self.reason == KEPT

    def dropped_as(self, *reasons: str) -> np.ndarray:
        return np.isin(self.reason, [REASONS.index(reason) for reason in reasons])

    def counts(self) -> dict[str, int]:
        counts = np.bincount(self.reason[~self.kept], minlength=len(REASONS))
        return {reason: int(count) for reason, count in zip(REASONS, counts, strict=True) if count}


def decide(tables: Mapping[str, pa.Table], settings: Settings, normal: list[float] | None = None) -> Verdicts:
    """`tables` has what each stage stored, in the stages' order, for as many stages as have run."""
    codes = {name: code for code, name in enumerate(REASONS)}
    reason = np.array([codes.get(name, KEPT) for name in tables["extract"]["reason"].to_pylist()], np.int8)
    scores: dict[str, np.ndarray] = {}
    kept_after = {}

    def drop(where: np.ndarray, why: str) -> None:
        reason[where & (reason == KEPT)] = codes[why]

    for stage, table in tables.items():
        # Rows scored under an earlier, looser threshold keep their scores on disk. Hiding those here makes the
        # result the same whatever was run before.
        for name in table.column_names:
            if stage != "extract" and name != "duplicate_of":
                scores[name] = np.where(reason == KEPT, table[name].cast(pa.float64()).to_numpy(), np.nan)
        for rule in RULES:
            if rule.stage == stage:
                breaks = np.less if rule.drops == "below" else np.greater
                drop(breaks(scores[rule.score], rule.limit(settings)), rule.reason)
        if stage == "dedup":
            drop(~np.isnan(scores["similarity"]), "duplicate")
        if stage == "perplexity" and normal is not None:
            scores["perplexity"] = combined(scores["kenlm_perplexity"], scores["gpt_perplexity"])
            scores["keep_chance"] = keep_chance(scores["perplexity"], normal, settings.perplexity)
            drawn = draw(tables["extract"]["digest"].to_numpy(), "perplexity", settings.perplexity.seed)
            drop(drawn >= scores["keep_chance"], "perplexity")
        kept_after[stage] = int((reason == KEPT).sum())
    return Verdicts(reason, tables["dedup"]["duplicate_of"] if "dedup" in tables else None, scores, kept_after)
