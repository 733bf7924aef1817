"""Holds a release that is out of bounds, so that nothing trains on it until someone accepts it."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from pipeline.errors import UsageError
from pipeline.progress import log
from pipeline.release.alerts import far_apart, yields
from pipeline.release.statistics import QUALITY_BINS, median_perplexity
from pipeline.settings.sections import Gate
from pipeline.workspace.layout import Workspace
from pipeline.workspace.lock import locked

Manifest = dict[str, Any]


def breaches(old: Manifest | None, new: Manifest, bounds: Gate) -> Iterator[str]:
    """`old` is the last accepted release. A bad batch would hardly move a large corpus, so it is judged by itself."""
    kept = new["counts"]["kept"]
    if kept < bounds.min_documents:
        yield f"it has {kept:,} documents, and gate.min_documents is {bounds.min_documents:,}"
    if old and kept < (1 - bounds.max_loss) * old["counts"]["kept"]:
        lost = 1 - kept / old["counts"]["kept"]
        yield f"it has lost {lost:.0%} of release {old['release']}, and gate.max_loss is {bounds.max_loss:g}"

    before, added = yields(old, new)
    if added < bounds.min_yield:
        yield f"its yield is {added:.3g}, and gate.min_yield is {bounds.min_yield:g}"
    quality = _mean_quality(old if before is not None else None, new)
    if quality is not None and quality < bounds.min_quality:
        yield f"its mean quality is {quality:.2f}, and gate.min_quality is {bounds.min_quality:g}"

    usual, median = (median_perplexity(one["statistics"]) if one else None for one in (old, new))
    for what, then, now in (("yield", before, added), ("median perplexity", usual, median)):
        if old and then and now is not None and far_apart(then, now, bounds.max_change):
            yield (
                f"its {what} is {now:.3g} against {then:.3g} in release {old['release']}, "
                f"and gate.max_change is {bounds.max_change:g}"
            )


def _mean_quality(old: Manifest | None, new: Manifest) -> float | None:
    """Of the documents that the classifier scored, less those of `old`, to the width of a bin."""

    def scored(manifest: Manifest | None) -> Counter[str]:
        sides = (manifest["statistics"][f"quality_{side}"] for side in ("passed", "dropped") if manifest)
        return sum(map(Counter, sides), Counter())

    bins = scored(new) - scored(old)
    return sum((int(at) + 0.5) * count for at, count in bins.items()) / bins.total() / QUALITY_BINS if bins else None


def held(workspace: Workspace, number: int) -> str | None:
    """Why the release is held, if it is."""
    reasons = workspace.manifest(number)["gate"]
    if not reasons or number in workspace.state().accepted:
        return None
    return f"Release {number} is held: {'; '.join(reasons)}. `wenmai accept {workspace.root} {number}` lets it through."


def last_accepted(workspace: Workspace) -> int | None:
    return next((number for number in reversed(workspace.releases()) if not held(workspace, number)), None)


def to_train_on(workspace: Workspace, asked: int | None) -> int:
    """The release that is asked for, or else the newest that is not held."""
    workspace.require()
    if not (releases := workspace.releases()):
        raise UsageError(f"{workspace.root} has no release yet. `wenmai corpus` with --reference makes one.")
    number = asked or releases[-1]
    why = held(workspace, number)
    if why is None:
        return number
    earlier = None if asked else last_accepted(workspace)
    # An earlier release may still have pages that have been taken down since.
    if earlier is None or workspace.manifest(earlier)["takedowns"] != workspace.manifest(number)["takedowns"]:
        raise UsageError(why)
    log.warning("%s Taking release %d.", why, earlier)
    return earlier


def accept(workspace: Workspace, number: int | None) -> str:
    workspace.require()
    number = number or max(workspace.releases(), default=1)
    if not held(workspace, number):
        return f"Release {number} is not held."
    with locked(workspace.root), workspace.amending() as state:
        state.accepted.append(number)
    return f"Release {number} is accepted."
