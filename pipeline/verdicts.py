"""The one function that turns measurements and settings into verdicts, for every command."""

from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.perplexity.sampling import Calibration, draws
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
    setting: str
    reason: str
    fixed_limit: float | None = None  # for a setting that is no number

    def limit(self, settings: Settings) -> float:
        return attrgetter(self.setting)(settings) if self.fixed_limit is None else self.fixed_limit

    def breaks(self, scores: np.ndarray | float, settings: Settings) -> np.ndarray:
        return (np.less if self.drops == "below" else np.greater)(scores, self.limit(settings))


# The first rule that a document breaks gives its reason.
RULES = (
    Rule("filter", "blocked", "above", "filter.blocked_domains", "sensitive", fixed_limit=0),
    Rule("filter", "han_share", "below", "filter.min_han_share", "not_chinese"),
    Rule("filter", "sensitive", "above", "filter.max_sensitive", "sensitive"),
    Rule("filter", "planted", "above", "filter.max_planted", "sensitive"),
    Rule("filter", "garbled", "above", "filter.max_garbled", "garbled"),
    Rule("filter", "chinese", "below", "filter.min_chinese", "not_chinese"),
    Rule("filter", "repetition", "above", "filter.max_repetition", "repetitive"),
    Rule("filter", "main_text", "below", "filter.min_main_text", "no_main_text"),
    Rule("filter", "characters", "below", "filter.min_characters", "too_short"),
    Rule("filter", "prose", "below", "filter.min_prose", "no_main_text"),
    Rule("filter", "cut_off", "above", "filter.max_cut_off", "no_main_text"),
    Rule("trim", "characters_left", "below", "filter.min_characters", "too_short"),
    Rule("decontaminate", "overlap", "above", "decontaminate.max_overlap", "contaminated"),
    Rule("quality", "quality", "below", "quality.threshold", "low_quality"),
    Rule("quality", "cohesion", "below", "quality.min_cohesion", "low_quality"),
    Rule("quality", "keyword", "above", "quality.max_keyword", "low_quality"),
)


@dataclass(frozen=True)
class Verdicts:
    """Arrays with a row for each document of a part."""

    reason: np.ndarray  # an index into REASONS, or KEPT
    notes: dict[str, pa.ChunkedArray]  # the stages' columns of text: duplicate_of, example, takedown
    scores: dict[str, np.ndarray]  # NaN where an earlier stage dropped the document
    left_after: dict[str, np.ndarray]  # by stage, the documents that were still kept

    @property
    def kept(self) -> np.ndarray:
        return self.reason == KEPT

    @property
    def kept_after(self) -> dict[str, int]:
        return {stage: int(left.sum()) for stage, left in self.left_after.items()}

    @property
    def trimmed(self) -> np.ndarray:
        """The documents that lost lines. One that the filter dropped is shown as the filter saw it."""
        return self.scores["lines_cut"] > 0 if "lines_cut" in self.scores else np.zeros(len(self.reason), bool)

    def note(self, name: str, rows: np.ndarray) -> list[str | None]:
        return self.notes[name].take(rows).to_pylist() if name in self.notes else [None] * len(rows)

    def dropped_as(self, *reasons: str) -> np.ndarray:
        return np.isin(self.reason, [REASONS.index(reason) for reason in reasons])

    def counts(self) -> dict[str, int]:
        counts = np.bincount(self.reason[~self.kept], minlength=len(REASONS))
        return {reason: int(count) for reason, count in zip(REASONS, counts, strict=True) if count}


def decide(tables: Mapping[str, pa.Table], settings: Settings, calibration: Calibration | None = None) -> Verdicts:
    """`tables` has what each stage stored, in the stages' order, for as many stages as have run."""
    codes = {name: code for code, name in enumerate(REASONS)}
    reason = pc.index_in(tables["extract"]["reason"], pa.array(REASONS)).fill_null(KEPT).to_numpy().astype(np.int8)
    notes = {}
    scores: dict[str, np.ndarray] = {}
    left_after = {}

    def drop(where: np.ndarray, why: str) -> None:
        reason[where & (reason == KEPT)] = codes[why]

    for stage, table in tables.items():
        # Rows scored under an earlier, looser threshold keep their scores on disk. Hiding those here makes the
        # result the same whatever was run before.
        for name in table.column_names if stage != "extract" else ():
            if pa.types.is_string(table[name].type):
                notes[name] = table[name]
            elif name != "named":
                scores[name] = np.where(reason == KEPT, table[name].cast(pa.float64()).to_numpy(), np.nan)
        for rule in RULES:
            if rule.stage == stage:
                drop(rule.breaks(scores[rule.score], settings), rule.reason)
        if stage == "dedup":
            drop(~np.isnan(scores["similarity"]), "duplicate")
        if stage == "takedown":
            drop(table["takedown"].is_valid().to_numpy(), "removed")
            reason[table["named"].to_numpy()] = codes["removed"]  # whatever else it was dropped for
        if stage == "perplexity" and calibration:
            drawn = draws(tables["extract"]["digest"].to_numpy(), settings.perplexity)
            scores |= calibration.judge(scores, drawn, settings.perplexity)
            drop(drawn >= scores["keep_chance"], "perplexity")
        left_after[stage] = reason == KEPT
    return Verdicts(reason, notes, scores, left_after)
