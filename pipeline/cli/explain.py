"""`explain`: one document's scores beside the thresholds that judged them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc

from pipeline.cli.output import print_table, printable
from pipeline.cli.reading import verdicts_so_far
from pipeline.errors import UsageError
from pipeline.job import Job
from pipeline.perplexity.sampling import halving_to_keep, thinning_start
from pipeline.records import COLUMNS, records
from pipeline.verdicts import RULES
from pipeline.workspace.parts import DECIDING, Part, parts_of


def explain(job: Job, wanted: str) -> None:
    job.workspace.require()
    parts = parts_of(job)
    found = list(_find(parts, wanted))
    if not found:
        raise UsageError(f"No document in {job.workspace.root} has the URL or id {wanted}.")
    for part, record, notes in found:
        verdict = f"kept through {part.reached()}" if record["kept"] else f"dropped as {record['reason']}"
        facts = {"id": record["id"], "url": record["url"], "title": record["title"], **notes, "verdict": verdict}
        if record["duplicate_of"]:
            urls = (survivor["url"] or "" for _, survivor, _ in _find(parts, record["duplicate_of"]))
            facts["copy of"] = f"{record['duplicate_of']} {next(urls, '')}"
        for name, value in facts.items():
            print(f"{name:8}", printable(value))
        print()
        rows = sorted(_scores(part, record), key=lambda row: DECIDING.index(row[0]))
        if rows:
            print_table(("stage", "score", "value", "dropped if", "setting"), rows)
        if changes := " ".join(f"--set {change}" for change in _to_pass(part, record)):
            print(f"It would pass this stage with {changes}\n")


def _find(parts: list[Part], wanted: str) -> Iterator[tuple[Part, dict[str, Any], dict[str, str]]]:
    for part in parts:
        if stage := part.reached():
            keys = part.outputs["extract"].read(["id", "url"])
            matches = pc.or_kleene(pc.equal(keys["id"], wanted), pc.equal(keys["url"], wanted)).fill_null(False)
            for row in np.flatnonzero(matches.to_numpy()):
                verdicts = verdicts_so_far(part, stage, part.workspace.state().takedowns)
                ((rows, table),) = part.documents(np.arange(len(keys)) == row, [*COLUMNS, "source"], verdicts.trimmed)
                notes = {name: note for name in ("example", "takedown") if (note := verdicts.note(name, rows)[0])}
                record = next(records(table, rows, verdicts)) | {"draw": part.perplexity_draws()[row]}
                yield part, record, {"file": table["source"][0].as_py()} | notes


def _to_pass(part: Part, record: dict[str, Any]) -> Iterator[str]:
    """The least change to each setting that dropped the document."""
    settings, scores, reason = part.settings, record["scores"], record["reason"]
    for rule in RULES if reason != "removed" else ():
        if rule.score in scores and rule.fixed_limit is None and rule.breaks(scores[rule.score], settings):
            yield f"{rule.setting}={scores[rule.score]}"
    if reason == "duplicate" and scores["similarity"] < 1:
        yield f"dedup.similarity={round(scores['similarity'] + 0.001, 4)}"
    if reason == "perplexity" and part.calibration:
        normal = part.calibration.percentiles
        halving = halving_to_keep(scores["perplexity"], record["draw"], normal, settings.perplexity)
        if settings.perplexity.curve != "halving":
            yield "perplexity.curve=halving"
        yield f"perplexity.halving={1.01 * halving:.3g}"


def _scores(part: Part, record: dict[str, Any]) -> Iterator[tuple[Any, ...]]:
    settings, scores = part.settings, record["scores"]
    for rule in RULES:
        if rule.score in scores:
            limit = f"{rule.drops} {rule.limit(settings):g}"
            yield rule.stage, rule.score, scores[rule.score], limit, rule.setting
    if "lines_cut" in scores:
        yield "trim", "lines_cut", scores["lines_cut"], "", "trim.min_documents"
    if "cluster_size" in scores:
        yield "dedup", "cluster_size", scores["cluster_size"], "", ""
    if "similarity" in scores:
        yield "dedup", "similarity", scores["similarity"], f"{settings.dedup.similarity:g} or more", "dedup.similarity"
    if "perplexity" in scores and part.calibration:
        thinned = f"by chance, above {thinning_start(part.calibration.percentiles, settings.perplexity):g}"
        yield "perplexity", "kenlm_perplexity", scores["kenlm_perplexity"], "", ""
        yield "perplexity", "gpt_perplexity", scores.get("gpt_perplexity", "not asked"), "", "perplexity.cascade"
        yield "perplexity", "genre_allowance", scores["genre_allowance"], "", "perplexity.allow_for_genre"
        yield "perplexity", "perplexity", scores["perplexity"], thinned, "perplexity.percentile"
        yield (
            "perplexity",
            "keep_chance",
            scores["keep_chance"],
            f"below its draw, {record['draw']:.4f}",
            "perplexity.halving",
        )
