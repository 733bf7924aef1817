"""Which annotations a run asks for, and where they lie."""

import math
from collections.abc import Mapping

from pydantic import BaseModel

from pipeline.annotate.finding import describe
from pipeline.errors import UsageError
from pipeline.graph import STAGES
from pipeline.job import Job
from pipeline.workspace.layout import Workspace
from pipeline.workspace.storage import MANIFEST, Place, damaged, fingerprint, read_json, read_manifest

_FEWEST_DOCUMENTS = 64  # that a sample is to have, however long they are


class Annotation(BaseModel):
    """What a run asks for. Runs that ask for the same share the files."""

    tagger: str
    version: str
    labels: dict[str, list[str]]
    share: float  # of the documents

    @classmethod
    def of(cls, name: str, characters: int, train: Mapping[str, int]) -> Annotation:
        """The share is rounded up to a power of two, so that it mostly stays the same from release to release."""
        share = min(1, max(characters / train["tokens"], _FEWEST_DOCUMENTS / train["documents"]))
        version, labels = describe(name)
        return cls(tagger=name, version=version, labels=labels, share=2.0 ** math.ceil(math.log2(share)))

    def folder(self, workspace: Workspace, release: int) -> Place:
        key = fingerprint(STAGES["annotate"].version, self.version, self.labels, self.share)
        return workspace.annotations(release) / key

    def require_tagger(self) -> None:
        if (version := describe(self.tagger)[0]) != self.version:
            raise UsageError(f"The run needs annotations by {self.version}, and {self.tagger} is now {version}.")


def lacking(job: Job) -> tuple[Annotation, int] | None:
    """What the job's run has asked for, and of which release, if that is still to be made."""
    plan = read_json(job.workspace.run(job.run_name) / "run.json")
    if not plan.get("annotation") or (job.workspace.run(job.run_name) / "hf" / "config.json").exists():
        return None
    asked = Annotation.model_validate(plan["annotation"])
    manifest = read_manifest((folder := asked.folder(job.workspace, plan["release"])) / MANIFEST)
    return (asked, plan["release"]) if manifest is None or damaged(folder, manifest["files"]) else None
