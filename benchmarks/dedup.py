"""Dedup's accuracy, speed and growth, and the cost of a refresh, all through the command line.

    python -m benchmarks.dedup accuracy REFERENCE
    python -m benchmarks.dedup speed REFERENCE [--peer PYTHON_WITH_DATATROVE]
    python -m benchmarks.dedup copies REFERENCE
    python -m benchmarks.dedup extremes REFERENCE
    python -m benchmarks.dedup refresh REFERENCE

REFERENCE is a folder of real prose, as `.jsonl.gz`. Run it on an idle machine.
"""

import argparse
import random
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import orjson

from benchmarks.made_up_text import edited, real_texts, write_text
from benchmarks.timing import WENMAI, Cost, measure

CAP_MB = 3000
RANGES = {
    "0.95 to 1": 0.95,
    "0.90 to 0.95": 0.9,
    "0.8 to 0.9": 0.8,
    "0.7 to 0.8": 0.7,
    "0.6 to 0.7": 0.6,
    "0.5 to 0.6": 0.5,
    "under 0.5": 0,
}


def write_rows(path: Path, rows: Iterable[tuple[str, str]]) -> Path:
    path.write_bytes(b"".join(orjson.dumps({"url": url, "text": text}) + b"\n" for url, text in rows))
    return path


def timed_dedup(source: Path, out: Path) -> Cost:
    """Recurring lines, signatures and matching, with the start of Spark."""
    measure([WENMAI, "corpus", source, "--out", out, "--until", "filter"])
    return measure([WENMAI, "corpus", "--out", out, "--until", "dedup"], CAP_MB)


def records(out: Path, *flags: str) -> list[dict]:
    printed = subprocess.run([WENMAI, "docs", out, *flags], capture_output=True, check=True).stdout
    return list(map(orjson.loads, printed.splitlines()))


def jaccard(first: str, second: str) -> float:
    a, b = ({text[i : i + 5] for i in range(len(text) - 4)} for text in (first, second))
    return len(a & b) / len(a | b)


def accuracy(arguments: argparse.Namespace, scratch: Path) -> None:
    """Each real text that survives dedup alone gets one variant: scattered edits, or another end."""
    texts = [text for text in real_texts(arguments.reference) if len(text) >= 200]
    timed_dedup(write_rows(scratch / "real.jsonl", (("", text) for text in texts)), scratch / "alone")
    rng, rows = random.Random(0), []
    for number, text in enumerate(record["text"] for record in records(scratch / "alone")):
        share = rng.choice((0.06, 0.06, 0.25, 0.4)) * rng.random() + rng.choice((0, 0, 0.24))
        if rng.random() < 0.5:
            variant = edited(text, round(len(text) * share / 4.5), rng)
        else:
            variant = text[: round(len(text) * (1 - min(1.7 * share, 0.6)))]
        rows += [(f"https://a.example/{number}", text), (f"https://b.example/{number}", variant)]
    rng.shuffle(rows)
    timed_dedup(write_rows(scratch / "pairs.jsonl", rows), scratch / "pairs")

    found, sent = {record["url"]: record for record in records(scratch / "pairs", "--all")}, dict(rows)
    pairs, merged = Counter[str](), Counter[str]()
    for number in range(len(rows) // 2):
        a, b = (found[f"https://{side}.example/{number}"] for side in "ab")
        if {a["reason"], b["reason"]} <= {None, "duplicate"}:
            name = next(name for name, least in RANGES.items() if jaccard(sent[a["url"]], sent[b["url"]]) >= least)
            pairs[name] += 1
            merged[name] += a["duplicate_of"] == b["id"] or b["duplicate_of"] == a["id"]
    print("| Jaccard | pairs | merged | share |\n|---|---|---|---|")
    for name in RANGES:
        print(f"| {name} | {pairs[name]:,} | {merged[name]:,} | {merged[name] / max(pairs[name], 1):.2%} |")


def speed(arguments: argparse.Namespace, scratch: Path) -> None:
    print("| | MB of text | documents | seconds | CPU seconds | MB a CPU second | peak MB |\n" + "|---" * 7 + "|")
    runs = [("datatrove", 20)] * bool(arguments.peer) + [("Wenmai", size) for size in arguments.megabytes]
    for name, size in runs:
        folder = scratch / f"{name}-{size}"
        count = write_text(folder / "in/text.jsonl", arguments.reference, size)
        if name == "Wenmai":
            cost = timed_dedup(folder / "in", folder / "out")
        else:
            cost = measure(
                [arguments.peer, Path(__file__).with_name("datatrove_minhash.py"), folder / "in", folder / "out"]
            )
        figures = f"{cost.seconds:.1f} | {cost.cpu:.1f} | {size / cost.cpu:.2f} | {cost.peak_mb:,.0f}"
        print(f"| {name} | {size:,} | {count:,} | {figures} |", flush=True)
        print(cost.log if arguments.logs and name == "Wenmai" else "", end="")


def copies(arguments: argparse.Namespace, scratch: Path) -> None:
    text = next(text for text in real_texts(arguments.reference) if len(text) >= 600)[:600]
    rng = random.Random(0)
    print("| near-copies of one text | kept | seconds | peak MB |\n|---|---|---|---|")
    for count in (10_000, 100_000, 300_000):
        rows = ((f"https://a.example/{number}", edited(text, 2, rng)) for number in range(count))
        cost = timed_dedup(write_rows(scratch / f"{count}.jsonl", rows), scratch / str(count))
        print(
            f"| {count:,} | {len(records(scratch / str(count)))} | {cost.seconds:.1f} | {cost.peak_mb:,.0f} |",
            flush=True,
        )


def extremes(arguments: argparse.Namespace, scratch: Path) -> None:
    """From input through dedup, with the least memory that Spark's driver accepts."""
    rng, text = random.Random(0), "".join(real_texts(arguments.reference))
    sentences = [sentence + "。" for sentence in text.replace("\n", "").split("。") if 30 < len(sentence) < 50]
    inputs = {
        "One novel of 1,000,000 characters": [[text[:1_000_000]]],
        "100,000 files of one document": (["".join(rng.choices(sentences, k=4))] for _ in range(100_000)),
        "One file of 1,200,000 documents": [("".join(rng.choices(sentences, k=4)) for _ in range(1_200_000))],
    }
    print("| | parts | MB of signatures | seconds | CPU seconds | peak MB |\n|---|---|---|---|---|---|")
    for number, (name, files) in enumerate(inputs.items()):
        folder, out = scratch / f"in{number}", scratch / f"out{number}"
        folder.mkdir()
        for index, texts in enumerate(files):
            write_rows(folder / f"{index}.jsonl", (("", text) for text in texts))
        settings = ["--set", "spark.conf.spark.driver.memory=480m", "--set", "extract.trim_plain_text=false"]
        cost = measure([WENMAI, "corpus", folder, "--out", out, "--until", "dedup", *settings], CAP_MB)
        sizes = [path.stat().st_size for path in out.glob("batches/*/signatures/*.parquet")]
        figures = f"{sum(sizes) / 1e6:,.0f} | {cost.seconds:.1f} | {cost.cpu:.1f} | {cost.peak_mb:,.0f}"
        print(f"| {name} | {len(sizes)} | {figures} |", flush=True)
        print(cost.log if arguments.logs else "", end="")


def refresh(arguments: argparse.Namespace, scratch: Path) -> None:
    """From text to shards. The text is stitched from unrelated sentences, so the rule against that is off."""
    size = arguments.megabytes[0]
    print("| | MB of text | seconds |\n|---|---|---|")
    for seed, (name, megabytes) in enumerate({"full run": size, "10% more": size / 10}.items()):
        write_text(scratch / f"in/{seed}.jsonl", arguments.reference, megabytes, seed)
        flags = ["--reference", arguments.reference, "--out", scratch / "out", "--set", "quality.min_cohesion=0"]
        cost = measure([WENMAI, "corpus", scratch / "in", *flags])
        print(f"| {name} | {megabytes:,.0f} | {cost.seconds:.1f} |", flush=True)
        print(cost.log if arguments.logs else "", end="")


def main() -> None:
    benchmarks = {function.__name__: function for function in (accuracy, speed, copies, extremes, refresh)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("reference", type=Path)
    parser.add_argument("--peer")
    parser.add_argument("--megabytes", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--logs", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        benchmarks[arguments.benchmark](arguments, Path(scratch))


if __name__ == "__main__":
    main()
