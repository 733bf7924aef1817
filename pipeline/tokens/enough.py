"""Stops a job that is to train as soon as its corpus is known to be too small."""

from pipeline.errors import WenmaiError
from pipeline.job import Job
from pipeline.workspace.parts import parts_of

FEWEST_TOKENS = 10_000


def too_small(found: str) -> WenmaiError:
    return WenmaiError(
        f"The corpus is too small to train on: {found}, and {FEWEST_TOKENS:,} are needed. "
        "Add input, or see what was dropped with `wenmai docs --all`."
    )


def require_enough(job: Job, stage: str) -> None:
    if not job.recipe or job.run_name in job.workspace.runs():
        return
    characters = 0
    for part in parts_of(job):
        for _, table in part.documents(part.verdicts(stage).kept, ["text"], trimmed=stage != "filter"):
            characters += sum(map(len, table["text"].to_pylist()))
            if characters >= FEWEST_TOKENS:
                return
    raise too_small(f"{characters:,} characters are left after {stage}")
