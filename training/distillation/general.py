"""Unlabelled examples from a release, shaped like those of a task."""

import random
import re
from dataclasses import dataclass

from pipeline.release import gate
from pipeline.tasks.example import Example
from pipeline.workspace.layout import Workspace
from pipeline.workspace.tables import row_groups

_CLAUSE = re.compile(r"[^，。！？；\n]+[，。！？；]?")
_FROM_A_DOCUMENT = 32  # examples at most, so that many documents are seen


@dataclass(frozen=True)
class General:
    workspace: Workspace
    release: int

    @classmethod
    def at(cls, place: str) -> General:
        return cls(workspace := Workspace.at(place), gate.to_train_on(workspace, None))

    def files(self) -> dict[str, str]:
        return {name: entry["sha256"] for name, entry in self.workspace.manifest(self.release)["files"].items()}

    def examples(self, like: list[Example], count: int) -> list[Example]:
        """Runs of clauses, as long as the texts of `like`. The two of a pair follow each other."""
        rng, found = random.Random(0), list[Example]()
        names = rng.sample(sorted(files := self.files()), len(files))
        tables = (t for name in names for t in row_groups(self.workspace.release(self.release) / name, ["text"]))
        for text in (text for table in tables for text in table["text"].to_pylist()):
            clauses = _CLAUSE.findall(text)[::-1]
            for _ in range(_FROM_A_DOCUMENT):
                texts = [_run(clauses, len(part)) for part in rng.choice(like)[:2] if part is not None]
                found += [Example(*texts)] * all(texts)
            if len(found) >= count:
                break
        return rng.sample(found, min(count, len(found)))


def _run(clauses: list[str], length: int) -> str:
    text = ""
    while clauses and len(text) < max(1, 0.7 * length):
        text += clauses.pop()
    return text[: 2 * length + 8]
