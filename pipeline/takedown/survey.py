"""What a purge would erase, for the user to look at first."""

from collections import Counter
from dataclasses import dataclass

from pipeline.takedown.erasing import still_there
from pipeline.takedown.finding import Finder
from pipeline.takedown.purging import Held
from pipeline.workspace.parts import Part

MOST_SHOWN = 20


@dataclass(frozen=True)
class Survey:
    documents: int
    shown: list[tuple[bool, str, str, str]]  # whether it is a copy, URL, title and id, of the first few
    in_releases: Counter[int]

    @classmethod
    def of(cls, part: Part, holders: list[Held], finder: Finder) -> Survey:
        verdicts, erased = finder.find(part)
        erased = still_there(part, erased)
        table = part.outputs["extract"].read(["url", "title", "id"]).filter(erased)
        named, ids = verdicts["named"].filter(erased).to_pylist(), table["id"].to_pylist()
        rows = [
            (not own, row["url"] or "", row["title"], row["id"])
            for own, row in zip(named, table.to_pylist(), strict=True)
        ]
        return cls(
            len(ids), sorted(rows)[:MOST_SHOWN], +Counter({held.release: held.holds(ids) for held in holders if ids})
        )

    def __add__(self, other: Survey) -> Survey:
        shown = sorted(self.shown + other.shown)[:MOST_SHOWN]
        return Survey(self.documents + other.documents, shown, self.in_releases + other.in_releases)
