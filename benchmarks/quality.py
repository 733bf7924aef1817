"""What the filter, perplexity and quality stages keep and drop, with a workspace's models and settings.

    python -m benchmarks.quality junk|short|cascade DATA WORKSPACE [--set ...]
    python -m benchmarks.quality genres DATA WORKSPACE --with EXTRAS
    python -m benchmarks.quality unseen DATA WORKSPACE --with FILE.jsonl

They run in one process, without trim and dedup. See benchmarks/genres.py for EXTRAS; `fitting.extractor --unseen`
writes FILE.jsonl.
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks import junk
from benchmarks.genres import genres
from benchmarks.made_up_text import rows
from pipeline.extract.documents import documents
from pipeline.fetch.listing import list_sources
from pipeline.filter import measure as filtering
from pipeline.filter.lists import Lists
from pipeline.job import Job
from pipeline.perplexity import genre
from pipeline.perplexity.measure import Scorer
from pipeline.perplexity.sampling import Calibration
from pipeline.quality import classifier
from pipeline.quality import measure as quality
from pipeline.sampling import digest
from pipeline.settings.loading import merge, parse
from pipeline.verdicts import Verdicts, decide
from pipeline.workspace import models
from pipeline.workspace.layout import Workspace

STAGES = ("filter", "perplexity", "quality")


def extracted(job: Job, path: Path) -> pa.Table:
    return pa.concat_tables(documents(list_sources([str(path)]), 1, job.settings.extract))


def of_texts(job: Job, texts: list[str]) -> pa.Table:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "texts.jsonl")
        path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        return extracted(job, path)


def perplexities(job: Job, table: pa.Table) -> dict[str, np.ndarray]:
    model = models.require(job, "calibration")
    return Scorer.of(job)(table, genre.load(model.local()), Calibration(**model.summary))


def judged(job: Job, table: pa.Table) -> Verdicts:
    scores = {
        "filter": filtering.measure(table, Lists.of(job.settings.filter)),
        "perplexity": perplexities(job, table),
        "quality": quality.measure(table, classifier.load(models.require(job, "classifier").local())),
    }
    tables = {"extract": table} | {stage: pa.table(columns) for stage, columns in scores.items()}
    return decide(tables, job.settings, Calibration(**models.require(job, "calibration").summary))


def by_stage(job: Job, sets: dict[str, list[str]]) -> None:
    print("| | texts | " + " | ".join(STAGES) + " | kept |")
    for name, texts in sets.items():
        verdicts = judged(job, of_texts(job, texts))
        left = np.array([len(texts), *(verdicts.kept_after[stage] for stage in STAGES)])
        cells = (f"{count / len(texts):.0%}" for count in (*-np.diff(left), left[-1]))
        print(f"| {name} | {len(texts)} | " + " | ".join(cells) + " |", verdicts.counts())


def short_articles(data: Path, table: pa.Table, kept: np.ndarray) -> None:
    urls = [row["url"] for row in rows(data / "gold/gold.jsonl.gz") if 150 <= len(row["text"]) <= 350]
    count = kept[np.isin(table["url"].to_pylist(), urls)].sum()
    print(f"gold articles of 150 to 350 characters: {count} of {len(urls)} kept, {count / len(urls):.1%}")


def unseen(job: Job, data: Path, path: Path) -> None:
    """Selection, on text from extractors that were not fitted on the page's site."""
    pages = [json.loads(line) for line in path.read_text().splitlines()]
    table = pa.Table.from_pylist([page | {"planted": 0.0} for page in pages])
    table = table.append_column("digest", pa.array([digest(page["text"]) for page in pages], pa.uint64()))
    table = table.append_column("reason", pa.array([None if page["text"] else "no_main_text" for page in pages]))
    kept = judged(job, table).kept
    short_articles(data, table, kept)
    verdict = dict(zip(table["url"].to_pylist(), kept.tolist(), strict=True))
    labels = map(json.loads, (data / "crawl-labels.jsonl").read_text().splitlines())
    counts = Counter((row["kind"] or "good", verdict[row["url"]]) for row in labels)
    right, all_kept = counts["good", True], sum(count for (_, is_kept), count in counts.items() if is_kept)
    print(f"precision {right / all_kept:.3f}, recall {right / (right + counts['good', False]):.3f}", dict(counts))


def cascade(job: Job, data: Path) -> None:
    """On what the filter keeps of the crawl, and on that with one text in twenty spoilt."""
    crawl = extracted(job, data / "crawl")
    crawl = crawl.filter(judged(job, crawl).left_after["filter"])
    spoilt = [text for texts in junk.spoilt(data).values() for text in texts]
    some, every = (of_texts(job, texts) for texts in (spoilt[:: 20 * len(spoilt) // len(crawl)], spoilt))
    everything = replace(job, overrides=merge(job.overrides, {"perplexity": {"cascade": False}}))
    print("| | documents | sent to the GPT | GPT alone drops | cascade drops | of those | CPU seconds | GPT alone |")
    for name, table in {"crawl": crawl, "5% spoilt": pa.concat_tables([crawl, some]), "all spoilt": every}.items():
        verdicts, seconds = [], []
        for one in (job, everything):
            verdicts.append(judged(one, table))
            started = time.process_time()
            perplexities(one, table)
            seconds.append(time.process_time() - started)
        ours, theirs = (verdict.dropped_as("perplexity") for verdict in verdicts)
        sent = (~np.isnan(verdicts[0].scores["gpt_perplexity"])).sum()
        counts = (verdicts[0].kept_after["filter"], sent, theirs.sum(), ours.sum(), (ours & theirs).sum())
        print(f"| {name} | " + " | ".join(map(str, counts)) + f" | {seconds[0]:.2f} | {seconds[1]:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", choices=("junk", "genres", "short", "unseen", "cascade"))
    parser.add_argument("data", type=Path)
    parser.add_argument("workspace")
    parser.add_argument("--with", dest="more", type=Path)
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    job, data = Job(Workspace.at(arguments.workspace), parse(None, arguments.set)), arguments.data
    match arguments.name:
        case "junk":
            by_stage(job, junk.written() | junk.spoilt(data))
        case "genres":
            by_stage(job, genres(data, arguments.more))
        case "short":
            gold = extracted(job, data / "gold/pages.warc.gz")
            short_articles(data, gold, judged(job, gold).kept)
        case "unseen":
            unseen(job, data, arguments.more)
        case "cascade":
            cascade(job, data)


if __name__ == "__main__":
    main()
