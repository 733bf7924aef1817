"""Times calls, and keeps what they cost as one table with a small and a large column."""

import sys
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.timing import WENMAI, measure

SIZES = ("small", "large")


@dataclass
class Table:
    rows: dict[tuple[str, str], dict[str, str]] = field(default_factory=lambda: defaultdict(dict))

    def __str__(self) -> str:
        headers = ("", "", *SIZES, "peak MB", "target")
        lines = [(*key, *(cells.get(name, "") for name in headers[2:])) for key, cells in self.rows.items()]
        return "\n".join(f"| {' | '.join(line)} |" for line in (headers, ("---",) * len(headers), *lines))


@dataclass
class Column:
    """One group of rows, at one size."""

    table: Table
    group: str
    size: str
    data: Path
    scratch: Path

    def choose(self, small, large):
        return small if self.size == "small" else large

    def path(self, name: str) -> Path:
        return self.scratch / self.size / name

    def time(self, what: str, *arguments: object, target: float = 0, repeats: int = 1) -> None:
        """Runs `wenmai` with the arguments. The shortest commands are repeated, and their median counts."""
        cost = sorted(measure([WENMAI, *map(str, arguments)]) for _ in range(repeats))[repeats // 2]
        with (self.scratch / "log").open("a") as log:
            print(f"# {what}, {self.size}", cost.log[-4000:], sep="\n", file=log)
        self.note(what, cost.seconds, target)
        self.table.rows[self.group, what]["peak MB"] = f"{cost.peak_mb:,.0f}" * (cost.seconds > 1)

    def note(self, what: str, seconds: float, target: float = 0) -> None:
        cell = f"{seconds:.2f}" if seconds < 2 else f"{seconds:.1f}"
        cell += " **missed**" * (0 < target < seconds)
        self.table.rows[self.group, what] |= {self.size: cell, "target": f"{target:g}" * bool(target)}
        print(self.group, what, self.size, cell, sep=" | ", file=sys.stderr, flush=True)
