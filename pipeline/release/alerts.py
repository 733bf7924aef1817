"""What a user should know before trusting a release."""

from collections.abc import Iterator
from typing import Any

from pipeline.release.corpus import batch_of
from pipeline.release.statistics import median_perplexity
from pipeline.workspace.layout import State
from pipeline.workspace.storage import Files

_FITTED_ON_CORPUS = ("classifier", "tokenizer")
_MOST_GROWTH = 4
_MOST_LOSS, _MOST_FACTOR, _MOST_SHIFT, _FEWEST_RECORDS = 0.1, 1.5, 0.1, 100


def outgrown(state: State, files: Files) -> list[str]:
    """Whether a release with these corpus files has outgrown the models that were fitted on a sample of it."""
    now = sum(entry["documents"] for entry in files.values())
    warnings = []
    for name in _FITTED_ON_CORPUS:
        if pin := state.models.get(name):
            then = sum(entry["documents"] for file, entry in files.items() if batch_of(file) <= pin.batches)
            if now > _MOST_GROWTH * then:
                warnings.append(
                    f"The corpus has outgrown the {name}: it has {now:,} documents, and the batches that the {name} "
                    f"was fitted on have {then:,}. `wenmai corpus --refit` fits it again."
                )
    return warnings


def sharp_changes(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    """From two releases' manifests."""
    last = f"release {old['release']}"
    had, has = old["counts"]["kept"], new["counts"]["kept"]
    before, added = yields(old, new)
    if has < (1 - _MOST_LOSS) * had:
        yield f"This release has {1 - has / had:.0%} fewer documents than {last}: {has:,} against {had:,}."
    elif old["counts"]["records"] == new["counts"]["records"]:
        if has > _MOST_FACTOR * had:
            yield f"From the same input this release keeps {has:,} documents, and {last} kept {had:,}."
    elif before is not None and far_apart(before, added):
        yield f"Apart from duplicates, {added:.0%} of the new records are kept, against {before:.0%} in {last}."

    then, now = (median_perplexity(m["statistics"]) for m in (old, new))
    if then and now and far_apart(then, now):
        yield f"The median perplexity is about {now:,.0f}, against {then:,.0f} in {last}."
    then, now = (m["statistics"]["scripts"].get("Traditional", 0) / max(m["counts"]["kept"], 1) for m in (old, new))
    if had and has and abs(now - then) > _MOST_SHIFT:
        yield f"{now:.0%} of the documents are in Traditional script, against {then:.0%} in {last}."


def yields(old: dict[str, Any] | None, new: dict[str, Any]) -> tuple[float | None, float]:
    """The share of distinct records that `old` kept, and that `new` keeps of those it adds.

    A bad batch would hardly move the yield of a large corpus. With few records added, they are None and that of all.
    """
    has, now_of = new["counts"]["kept"], _distinct_records(new["counts"])
    if old and old["counts"]["records"] < new["counts"]["records"]:
        had, of = old["counts"]["kept"], _distinct_records(old["counts"])
        if now_of - of >= _FEWEST_RECORDS:
            return had / max(of, 1), max(has - had, 0) / (now_of - of)
    return None, has / max(now_of, 1)


def _distinct_records(counts: dict[str, Any]) -> int:
    return counts["records"] - counts["dropped"].get("duplicate", 0)


def far_apart(first: float, second: float, factor: float = _MOST_FACTOR) -> bool:
    return max(first, second) > factor * min(first, second)
