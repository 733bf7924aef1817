"""Times WARC files through dedup, for Wenmai and for datatrove, in one run.

    python -m benchmarks.corpus DATA --peer "peer/bin/python datatrove_baseline.py"

The peer's command is given a folder of WARC files and an output folder. CPU time is the whole machine's, so that
Spark's start, the JVM and the workers all count: run it on an idle machine.
"""

import argparse
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from benchmarks.made_up_pages import enlarge, pages_in
from benchmarks.timing import WENMAI, measure
from pipeline.demo.sample import warc_record

_COPIES = 5
_GUNZIP = """
import gzip, pathlib, sys
for path in pathlib.Path(sys.argv[1]).iterdir():
    with gzip.open(path) as file:
        while file.read(1 << 20):
            pass
"""


def mix(data: Path, target: Path, files: int) -> Path:
    """Each file has 600 pages, of which 30 are Chinese and differ from all others. The foreign ones recur."""
    target.mkdir(exist_ok=True)
    rng = random.Random(0)
    chinese = rng.sample(list(pages_in(data / "crawl")), 30 * files)
    foreign = [warc_record(*page) for page in pages_in(data / "foreign")]
    for number in range(files):
        records = [warc_record(*page) for page in chinese[number::files]] + rng.choices(foreign, k=570)
        (target / f"{number}.warc.gz").write_bytes(b"".join(rng.sample(records, len(records))))
    return target


@cache
def size_of(folder: Path) -> tuple[int, float]:
    sizes = [len(body) for _, body in pages_in(folder)]
    return len(sizes), sum(sizes) / 1e6


def report(name: str, folder: Path, command: Sequence[str | Path]) -> None:
    (pages, megabytes), (seconds, cpu, peak, log) = size_of(folder), measure(command)
    print(log[-2500:], file=sys.stderr)
    cells = f"{pages:,} | {megabytes:,.0f} | {seconds:.1f} | {cpu:.1f} | {pages / cpu:.1f} | {peak:,.0f}"
    print(f"| {name} | {cells} |", flush=True)


def compare(data: Path, scratch: Path, peer: list[str]) -> None:
    def wenmai(name: str, folder: Path, *before: str) -> None:
        with tempfile.TemporaryDirectory(dir=scratch) as out:
            report(f"Wenmai, {name}", folder, [*before, WENMAI, "corpus", folder, "--out", out, "--until=dedup"])

    def datatrove(name: str, folder: Path) -> None:
        with tempfile.TemporaryDirectory(dir=scratch) as out:
            if peer:
                report(f"datatrove, {name}", folder, [*peer, folder, out])

    (part := scratch / "part").mkdir(exist_ok=True)
    for path in sorted((data / "crawl").glob("*.warc.gz"))[::2]:  # the peer is slow, and its rate is flat
        shutil.copy(path, part)
    large = enlarge(data / "crawl", scratch / "large", range(_COPIES))
    datatrove("half of the crawl", part)
    wenmai("the crawl", data / "crawl")
    wenmai("1 GB", large)
    wenmai("1 GB on one core", large, "taskset", "--cpu-list", "0")
    wenmai("10 GB", enlarge(data / "crawl", scratch / "tenfold", range(10 * _COPIES)))

    if not (fitted := scratch / "fitted").exists():
        fit = [WENMAI, "corpus", data / "gold/pages.warc.gz", "--reference", data / "reference", "--out", fitted]
        subprocess.run(fit, check=True, capture_output=True)
    with tempfile.TemporaryDirectory(dir=scratch) as out:
        shutil.copytree(fitted, out, dirs_exist_ok=True)
        report("Wenmai, 1 GB to shards with fitted models", large, [WENMAI, "corpus", large, "--out", out])

    datatrove("5% Chinese", mix(data, scratch / "little-mix", 1))
    wenmai("5% Chinese", mixed := mix(data, scratch / "mix", 32))
    report("Python's gzip alone, 5% Chinese", mixed, [sys.executable, "-c", _GUNZIP, mixed])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer", type=shlex.split, default=[])
    parser.add_argument("--scratch", type=Path, help="Keep the inputs and the fitted models here, for another call.")
    arguments = parser.parse_args()
    print("| | pages | MB of HTML | seconds | CPU seconds | pages a CPU second | peak MB |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as temporary:
        (scratch := arguments.scratch or Path(temporary)).mkdir(exist_ok=True)
        compare(arguments.data, scratch, arguments.peer)


if __name__ == "__main__":
    main()
