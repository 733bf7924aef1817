"""Tells the stages that have nothing for Spark, so that Airflow need not start a JVM to find that out."""

from pipeline.annotate.asked import lacking
from pipeline.graph import STAGES
from pipeline.job import Job
from pipeline.workspace import models
from pipeline.workspace.storage import names_in


def is_idle(job: Job, stage: str) -> bool:
    match stage:
        case "decontaminate":
            return not job.settings.decontaminate.tasks
        case "takedown":
            return not job.workspace.state().takedowns and not names_in(job.workspace.erased)
        case "annotate":
            return not lacking(job)
    return STAGES[stage].makes == "model" and models.pinned(job, stage) is not None
