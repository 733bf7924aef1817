"""The parts of a workspace, each with the fingerprints that the present settings and models give its outputs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pyarrow as pa

from pipeline.decontaminate.files import evaluation_files
from pipeline.errors import WenmaiError
from pipeline.graph import STAGES
from pipeline.job import Job
from pipeline.perplexity.sampling import Calibration, draws
from pipeline.settings.sections import Filter, Settings
from pipeline.trim.cuts import without_lines
from pipeline.verdicts import Verdicts, decide
from pipeline.workspace import models
from pipeline.workspace.layout import Workspace
from pipeline.workspace.outputs import Output
from pipeline.workspace.storage import at_once, checksum, checksums, fingerprint
from pipeline.workspace.tables import opened

# The stages that can drop a document, in order.
DECIDING = ("extract", "filter", "trim", "dedup", "decontaminate", "takedown", "perplexity", "quality")
ON_REQUEST = ("decontaminate", "takedown")  # these store nothing in a workspace that has no tasks or takedowns
_DECIDING_COLUMNS = {"extract": ["reason", "digest"], "trim": ["lines_cut", "characters_left"]}


@dataclass(frozen=True)
class Part:
    """All that a task needs to work on one part."""

    workspace: Workspace
    batch: int
    number: int
    outputs: dict[str, Output]  # by step; a step whose models are not fitted has none
    settings: Settings
    calibration: Calibration | None

    @property
    def name(self) -> str:
        return f"{self.batch:04}-{self.number:05}"

    def is_in(self, group: tuple[int, int]) -> bool:
        return self.number % group[1] == group[0]

    def done(self, step: str, *, warn: bool = False) -> bool:
        return self.outputs[step].done(warn=warn) if step in self.outputs else step in ON_REQUEST

    def reached(self) -> str | None:
        """The last deciding stage that is done, along with all before it."""
        last = None
        for stage in DECIDING:
            if not self.done(stage):
                break
            last = stage if stage in self.outputs else last
        return last

    def verdicts(self, through: str) -> Verdicts:
        tables = {}
        for stage in DECIDING[: DECIDING.index(through) + 1]:
            if not self.done(stage):
                raise WenmaiError(f"The stage {stage} has not run with the present settings. Run it first.")
            if stage in self.outputs:
                tables[stage] = self.outputs[stage].read(_DECIDING_COLUMNS.get(stage))
        return decide(tables, self.settings, self.calibration)

    def perplexity_draws(self) -> np.ndarray:
        return draws(self.outputs["extract"].read(["digest"])["digest"].to_numpy(), self.settings.perplexity)

    def documents(
        self, wanted: np.ndarray, columns: list[str], trimmed: np.ndarray | bool = True
    ) -> Iterator[tuple[np.ndarray, pa.Table]]:
        """The wanted rows and their numbers, a row group at a time. Groups with none are not read.

        The text of the `trimmed` rows comes without its recurring lines.
        """
        cuts = None
        if "text" in columns and (wanted & trimmed).any():
            cuts = self.outputs["trim"].read(["cut"])["cut"]
        with opened(self.outputs["extract"].file()) as file:
            start = 0
            for group in range(file.num_row_groups):
                mask = wanted[start : start + file.metadata.row_group(group).num_rows]
                if mask.any():
                    rows = start + np.flatnonzero(mask)
                    table = file.read_row_group(group, columns, use_threads=False)
                    table = table if mask.all() else table.filter(mask)
                    if cuts is not None:
                        table = without_lines(table, cuts.take(pa.array(rows, mask=~(wanted & trimmed)[rows])))
                    yield rows, table
                start += len(mask)


def ask[Value](parts: Sequence[Part], question: Callable[[Part], Value]) -> list[Value]:
    """On the driver, for questions that manifests answer."""
    return at_once(question, parts, parts[0].outputs["extract"].folder) if parts else []


def pending(parts: Sequence[Part], step: str) -> list[Part]:
    """The parts that the step has work in. Files that it has to rebuild are named in warnings."""
    return list(compress(parts, ask(parts, lambda part: not part.done(step, warn=True))))


def total(parts: Sequence[Part], what: str) -> int:
    """How many `records`, `texts` or `lines` were extracted."""
    return sum(ask(parts, lambda part: part.outputs["extract"].required_manifest()[what]))


def _filter_inputs(settings: Filter) -> list[list[str]]:
    """Files count by their content, so an edited list reaches every batch."""
    groups = (filter(None, [settings.language_model]), settings.term_files, settings.domain_files)
    return [settings.blocked_domains, *(checksums(paths, "filter") for paths in groups)]


def parts_of(job: Job) -> list[Part]:
    """Every part, in the order of batches. Nothing of a batch depends on a later one, except through a takedown."""
    settings, state = job.settings, job.workspace.state()
    calibration, classifier = models.pinned(job, "calibration"), models.pinned(job, "classifier")
    normal = Calibration(**calibration.summary) if calibration else None
    filtering = _filter_inputs(settings.filter)
    examples = [(name, checksum(path)) for name, path in evaluation_files(settings.decontaminate.tasks)]
    takedowns = [takedown.model_dump() for takedown in state.takedowns]

    def of(stage: str, *ingredients: object) -> str:
        return fingerprint(stage, STAGES[stage].version, ingredients)

    parts: list[Part] = []
    trimmed = matched = ""  # a batch's recurring lines and duplicates depend on all of it, and on all batches before it
    for batch in job.workspace.batches():
        texts = {
            number: of("extract", read, settings.extract.measuring()) for number, read in batch.fingerprints.items()
        }
        trimmed = of("trim", trimmed, texts, settings.trim.measuring())
        admitted = of("filter", filtering, settings.filter.thresholds())
        matched = gate = of("dedup", matched, trimmed, admitted, settings.dedup.thresholds())

        steps = {"trim": (trimmed, ""), "signatures": (of("dedup", trimmed), ""), "dedup": (matched, "")}
        if examples:
            steps["decontaminate"] = (of("decontaminate", trimmed, examples), gate)
            gate = fingerprint(steps["decontaminate"], settings.decontaminate.thresholds())
        if takedowns:
            steps["takedown"] = (of("takedown", matched, takedowns, state.taken_down), "")
            gate = fingerprint(gate, steps["takedown"])
        if calibration:
            gate = fingerprint(gate, settings.perplexity.thresholds())  # they say which rows the GPT has to score
            steps["perplexity"] = (of("perplexity", trimmed, calibration.fingerprint), gate)
        if calibration and classifier:
            gate = fingerprint(steps["perplexity"])
            steps["quality"] = (of("quality", trimmed, classifier.fingerprint), gate)
            steps["release"] = (of("release", steps["quality"], settings.quality.thresholds()), "")

        folders = {step: job.workspace.batch(batch.number) / step for step in ("extract", "filter", *steps)}
        for number, text in texts.items():
            names = {"extract": (text, ""), "filter": (of("filter", text, filtering), ""), **steps}
            outputs = {step: Output(folders[step], number, *name) for step, name in names.items()}
            parts.append(Part(job.workspace, batch.number, number, outputs, settings, normal))
    return parts
