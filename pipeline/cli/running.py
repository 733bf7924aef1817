"""Runs stages one after another, and ends with what each kept and where the results are."""

from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from pipeline.cli.output import print_table
from pipeline.errors import resumable
from pipeline.graph import check, run_stage, stages_of
from pipeline.job import Job
from pipeline.workspace.lock import locked
from pipeline.workspace.parts import DECIDING, ON_REQUEST, parts_of


def execute(job: Job) -> None:
    with resumable():
        check(job)
        _summarise(job, run_stages(job))


def run_stages(job: Job) -> dict[str, float | None]:
    seconds: dict[str, float | None] = {}
    # The corpus is free again while the model trains, so training never blocks a refresh.
    for trains, folder in ((False, job.workspace.root), (True, job.workspace.run(job.run_name))):
        with ExitStack() as lock:
            for stage in stages_of(job):
                if (stage.makes == "run") == trains:
                    lock.enter_context(locked(folder))
                    seconds[stage.name] = run_stage(job, stage.name)
    return seconds


def _summarise(job: Job, seconds: dict[str, float | None]) -> None:
    records, kept, dropped = _counts(job, seconds)
    rows = []
    for name, taken in seconds.items():
        if name in (*ON_REQUEST, "annotate") and name not in kept and taken is None:
            continue
        lost = records - kept[name] if name in kept else None
        records = kept.get(name, records)
        rows.append((name, kept.get(name), lost, "-" if taken is None else round(taken, 1)))
    print_table(("stage", "kept", "dropped", "seconds"), rows)
    if dropped:
        print_table(("dropped as", "records"), Counter(dropped).most_common())

    places = [("workspace", job.workspace.root)]
    if "release" in seconds:
        release = job.workspace.release(job.workspace.releases()[-1])
        places += [("corpus", release / "corpus"), ("report", release / "report.html")]
        places += [("shards", release / "shards")] * ("tokenize" in seconds)
    if "export" in seconds:
        run = job.workspace.run(job.run_name)
        places += [("losses", run / "losses.html"), ("model", run / "hf")]
    for what, path in places:
        print(f"{what:10} {str(path).removeprefix(f'{Path.cwd()}/')}")


def _counts(job: Job, seconds: dict[str, float | None]) -> tuple[int, dict[str, int], dict[str, int]]:
    """Input records, those left after each deciding stage that ran, and those dropped for each reason."""
    if "release" in seconds:
        counts = job.workspace.manifest(job.workspace.releases()[-1])["counts"]
        return counts["records"], counts["kept_after"], counts["dropped"]
    records, kept, dropped = 0, Counter[str](), Counter[str]()
    for last in [stage for stage in DECIDING if stage in seconds][-1:]:
        for part in parts_of(job):
            verdicts = part.verdicts(last)
            records += len(verdicts.reason)
            kept.update(verdicts.kept_after)
            dropped.update(verdicts.counts())
    return records, kept, dropped
