"""`compare` and `prune`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from pipeline.cli.output import confirm, print_records, print_table
from pipeline.errors import UsageError
from pipeline.job import Job
from pipeline.release.differences import CHANGES, differences
from pipeline.workspace.lock import locked
from pipeline.workspace.pruning import Pruning


def compare(job: Job, first: int | None, second: int | None, documents: bool) -> None:
    workspace = job.workspace
    workspace.require()
    releases = workspace.releases()
    if first is None and len(releases) < 2:
        raise UsageError(f"{workspace.root} has fewer than two releases.")
    first, second = first or releases[-2], second or max(releases, default=1)
    old, new = workspace.manifest(first), workspace.manifest(second)
    changes = differences(workspace, first, second, texts=documents)
    if documents:
        print_records({"change": change} | row for change, _, table in changes if table for row in table.to_pylist())
        return

    names = f"release {first}", f"release {second}"
    before, after = _counts(old), _counts(new)
    print_table(
        ("", *names, "change"), [(k, before[k], after[k], after[k] - before[k]) for k in dict(before) | dict(after)]
    )
    counts = Counter[str]()
    for change, count, _ in changes:
        counts[change] += count
    print_table(("kept documents", ""), [(change, counts[change]) for change in CHANGES])
    was, now = dict(_facts(old)), dict(_facts(new))
    if differing := [(key, was.get(key), now.get(key)) for key in was | now if was.get(key) != now.get(key)]:
        print_table(("", *names), differing)


def _counts(manifest: dict[str, Any]) -> Counter[str]:
    counts = manifest["counts"]
    return Counter(
        {"input files": len(manifest["inputs"]), "records": counts["records"], "kept": counts["kept"]}
        | counts["dropped"]
    )


def _facts(manifest: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for section, values in manifest["settings"].items():
        yield from ((f"{section}.{key}", str(value)) for key, value in values.items())
    yield from ((f"model {name}", fingerprint) for name, fingerprint in manifest["models"].items())
    yield from (
        (f"takedown of {t['kind']} {t['target']}", "purged" if t["purge"] else "removed") for t in manifest["takedowns"]
    )


def prune(job: Job, keep: int, yes: bool) -> None:
    job.workspace.require()
    with locked(job.workspace.root):
        pruning = Pruning.of(Job(job.workspace), keep)
        for number, runs in pruning.spared.items():
            print(f"Release {number} stays, because of the run {', '.join(runs)}.")
        if not pruning.releases and not pruning.leftovers:
            print("There is nothing to prune.")
            return
        print(f"Releases to delete: {', '.join(map(str, pruning.releases)) or 'none'}")
        print(f"Files of earlier settings and models to delete: {len(pruning.leftovers):,}")
        print(f"This frees {pruning.frees() / 1e6:,.1f} MB.")
        confirm("Delete them?", yes)
        pruning.carry_out()
