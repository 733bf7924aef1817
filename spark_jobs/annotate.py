"""Tags a share of the release that a run is pinned to, if its recipe needs that."""

from pipeline.annotate import files
from pipeline.annotate.asked import lacking
from pipeline.job import Job
from pipeline.release import linking
from pipeline.workspace.outputs import Output
from pipeline.workspace.storage import MANIFEST, at_once, delete, fingerprint, write_json
from spark_jobs.tasks import each


def run(job: Job) -> str | None:
    if not (wanted := lacking(job)):
        return None
    (asked, number), workspace = wanted, job.workspace
    release, folder = workspace.manifest(number), asked.folder(workspace, number)
    tokenize = release["settings"]["tokenize"]
    others = [asked.folder(workspace, other) for other in workspace.releases() if other != number]
    outputs = {
        name: Output(folder, 0, fingerprint(entry["sha256"], tokenize)) for name, entry in release["files"].items()
    }
    done = at_once(lambda output: output.done(warn=True) or linking.borrow(output, others), [*outputs.values()], folder)
    work = [
        (workspace.release(number) / n, outputs[n]) for n, is_done in zip(outputs, done, strict=True) if not is_done
    ]
    if work:
        asked.require_tagger()
    each(job, "annotate", work, lambda item: files.annotate(*item, asked, tokenize))
    # This stage has only the run's lock, so a purge may have come in between.
    if workspace.manifest(number)["files"] != release["files"]:
        delete(folder)
        return run(job)
    manifest = files.manifest_of(outputs.values(), asked)
    write_json(folder / MANIFEST, manifest)
    totals = (sum(entry[what] for entry in manifest["files"].values()) for what in ("characters", "documents"))
    return "{:,} characters of {:,} documents".format(*totals)
