"""Writes the shards of each of the release's corpus files, and gathers them under the release."""

from itertools import compress

from pipeline.job import Job
from pipeline.release import corpus, linking
from pipeline.release.manifest import require_current
from pipeline.tokens import shards
from pipeline.workspace import models
from pipeline.workspace.parts import parts_of
from pipeline.workspace.storage import MANIFEST, at_once, damaged, read_manifest, write_json
from spark_jobs.tasks import each


def run(job: Job) -> str | None:
    workspace, number = job.workspace, require_current(job, parts_of(job))
    release, folder, tokenizer = workspace.manifest(number), workspace.shards(number), models.require(job, "tokenizer")
    how = shards.Tokenizing(
        workspace, tokenizer.fingerprint, tokenizer.folder, tokenizer.files, release["settings"]["tokenize"]
    )
    outputs = {name: how.output(corpus.part_name(name), entry) for name, entry in release["files"].items()}
    work = [(workspace.release(number) / name, output) for name, output in outputs.items()]
    waiting = at_once(lambda item: not item[1].done(warn=True), work, folder)
    mended = len(each(job, "tokenize", list(compress(work, waiting)), lambda item: how.write(*item)))

    files: linking.Stored = {name: (tokenizer.folder / name, entry) for name, entry in tokenizer.files.items()}
    for own in at_once(lambda name: shards.files_of(corpus.part_name(name), outputs[name]), list(outputs), folder):
        files |= own
    stored = {n: read_manifest(workspace.shards(n) / MANIFEST) for n in workspace.releases()}
    mended += linking.mend(((workspace.shards(n), m["files"]) for n, m in stored.items() if m), files)
    if stored[number] and not damaged(folder, stored[number]["files"]):
        return "restored what was lost" if mended else None
    manifest = shards.manifest_of(linking.link(folder, files), tokenizer.fingerprint, tokenizer.summary["size"])
    write_json(folder / MANIFEST, manifest)
    return ", ".join(f"{manifest[split]['tokens']:,} {split} tokens" for split in shards.SPLITS)
