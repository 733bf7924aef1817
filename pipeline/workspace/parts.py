"""The parts of a workspace, each with the fingerprints that the present settings and models give its outputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.errors import UsageError, WenmaiError
from pipeline.graph import STAGES
from pipeline.job import Job
from pipeline.settings.sections import Filter, Settings
from pipeline.verdicts import Verdicts, decide
from pipeline.workspace import models
from pipeline.workspace.layout import Source
from pipeline.workspace.outputs import Output
from pipeline.workspace.storage import checksum, fingerprint

# The stages that can drop a document, in order.
DECIDING = ("extract", "filter", "dedup", "perplexity", "quality")


@dataclass(frozen=True)
class Part:
    """All that a task needs to work on one part."""

    batch: int
    number: int
    sources: tuple[Source, ...]
    outputs: dict[str, Output]  # by step; a step whose models are not fitted has none
    settings: Settings
    normal: list[float] | None  # percentiles of the reference's perplexity

    @property
    def name(self) -> str:
        return f"{self.batch:04}-{self.number:05}"

    def done(self, step: str) -> bool:
        return step in self.outputs and self.outputs[step].done()

    def reached(self) -> str | None:
        """The last deciding stage that is done, along with all before it."""
        last = None
        for stage in DECIDING:
            if not self.done(stage):
                break
            last = stage
        return last

    def verdicts(self, through: str) -> Verdicts:
        tables = {}
        for stage in DECIDING[: DECIDING.index(through) + 1]:
            if not self.done(stage):
                raise WenmaiError(f"The stage {stage} has not run with the present settings. Run it first.")
            tables[stage] = self.outputs[stage].read(["reason", "digest"] if stage == "extract" else None)
        return decide(tables, self.settings, self.normal)

    def documents(self, wanted: np.ndarray, columns: list[str]) -> Iterator[tuple[np.ndarray, pa.Table]]:
        """The wanted rows and their numbers, a row group at a time. Groups with none are not read."""
        with pq.ParquetFile(self.outputs["extract"].file()) as file:
            start = 0
            for group in range(file.num_row_groups):
                mask = wanted[start : start + file.metadata.row_group(group).num_rows]
                if mask.any():
                    table = file.read_row_group(group, columns, use_threads=False)
                    yield start + np.flatnonzero(mask), table.filter(mask)
                start += len(mask)


def _filter_inputs(settings: Filter) -> list[list[str]]:
    """Files count by their content, so an edited list reaches every batch."""
    groups = (filter(None, [settings.language_model]), settings.term_files, settings.domain_files)
    try:
        return [settings.blocked_domains, *([checksum(Path(path)) for path in paths] for paths in groups)]
    except OSError as error:
        raise UsageError(f"The filter's settings name {error.filename}, which cannot be read.") from None


def parts_of(job: Job) -> list[Part]:
    """Every part, in the order of batches."""
    settings = job.settings
    calibration, classifier = models.pinned(job, "calibration"), models.pinned(job, "classifier")
    normal = calibration.summary["percentiles"] if calibration else None
    filtering = _filter_inputs(settings.filter)
    version = {name: stage.version for name, stage in STAGES.items()}

    parts: list[Part] = []
    matched = ""  # a batch's duplicates depend on the whole batch, and on all batches before it
    for batch in job.workspace.batches():
        names: dict[int, dict[str, tuple[str, str]]] = {}  # fingerprint and gate, by part and step
        for number, sources in enumerate(batch.parts):
            if sources:
                text = fingerprint(version["extract"], [s.model_dump() for s in sources], settings.extract.measuring())
                measured = fingerprint(version["filter"], text, filtering)
                admitted = fingerprint(measured, settings.filter.thresholds())
                signed = fingerprint(version["dedup"], text)
                names[number] = {"extract": (text, ""), "filter": (measured, ""), "signatures": (signed, admitted)}
        matched = fingerprint(matched, [steps["signatures"] for steps in names.values()], settings.dedup.thresholds())

        folder = job.workspace.batch(batch.number)
        for number, steps in names.items():
            text = steps["extract"][0]
            steps["dedup"] = (matched, "")
            if calibration:
                steps["perplexity"] = (fingerprint(version["perplexity"], text, calibration.fingerprint), matched)
            if calibration and classifier:
                sampled = fingerprint(steps["perplexity"], settings.perplexity.thresholds())
                steps["quality"] = (fingerprint(version["quality"], text, classifier.fingerprint), sampled)
            outputs = {step: Output(folder / step, number, *name) for step, name in steps.items()}
            parts.append(Part(batch.number, number, tuple(batch.parts[number]), outputs, settings, normal))
    return parts
