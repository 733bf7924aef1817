"""Notices a corpus that has outgrown the models that were fitted on a sample of it."""

from pipeline.release.corpus import batch_of
from pipeline.workspace.layout import State
from pipeline.workspace.storage import Files

_FITTED_ON_CORPUS = ("classifier", "tokenizer")
_MOST_GROWTH = 4


def outgrown(state: State, files: Files) -> list[str]:
    """Warnings for a release with these corpus files."""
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
