"""Times WARC files through dedup, for Wenmai and for datatrove, in one run.

    python -m benchmarks.corpus WARC_FOLDER --peer "peer/bin/python datatrove_baseline.py"

The peer's command is given a folder of WARC files and an output folder. CPU time is the whole machine's, so that
Spark's start, the JVM and the workers all count: run it on an idle machine.
"""

import argparse
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.timing import WENMAI, measure
from pipeline.demo.sample import warc_record
from pipeline.readers.charset import encoding_of, han_evidence
from pipeline.readers.kinds import read

COMMON = "的一是在不了有和人这中大为上个国我以要他时来用们生到作地于出就分对成会可主发年动"
LIMIT = 10 << 20


def enlarge(source: Path, target: Path, copies: int) -> None:
    """Each copy exchanges the commonest characters in its own way, so that copies are not duplicates."""
    target.mkdir()
    for path in sorted(source.glob("*.warc.gz")):
        pages = [(r.url, r.body, encoding_of(han_evidence(r.body) or b"")) for r in read(str(path), LIMIT) if r.body]
        for copy in range(copies):
            exchange = str.maketrans(COMMON, COMMON[copy:] + COMMON[:copy])
            with (target / f"{copy}-{path.name}").open("wb") as file:
                for url, body, encoding in pages:
                    changed = body.decode(encoding, "replace").translate(exchange).encode(encoding, "replace")
                    file.write(warc_record(f"{url}#{copy}", changed))


def report(name: str, folder: Path, command: Sequence[str | Path]) -> None:
    sizes = [len(record.body or b"") for path in folder.glob("*.warc.gz") for record in read(str(path), LIMIT)]
    seconds, cpu, *_ = measure(command)
    print(f"| {name} | {len(sizes):,} | {sum(sizes) / 1e6:,.0f} | {seconds:.1f} | {cpu:.1f} | {len(sizes) / cpu:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer")
    parser.add_argument("--copies", type=int, default=6)
    arguments = parser.parse_args()
    print("| | pages | MB of HTML | seconds | CPU seconds | pages a CPU second |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        enlarge(arguments.folder, scratch / "large", arguments.copies)
        if arguments.peer:
            half, files = scratch / "half", sorted(arguments.folder.glob("*.warc.gz"))
            half.mkdir()
            for path in files[::2]:  # the peer is slow, and its rate is flat
                shutil.copy(path, half)
            report("datatrove", half, [*shlex.split(arguments.peer), half, scratch / "peer"])
        for number, folder in enumerate((arguments.folder, scratch / "large")):
            report("Wenmai", folder, [WENMAI, "corpus", folder, "--out", scratch / str(number), "--until", "dedup"])


if __name__ == "__main__":
    main()
