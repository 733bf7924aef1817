"""Runs tasks that download, so that the cap on connections and requests holds over all executors together."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pipeline.crawl.client import Blocked, Client, Unavailable
from pipeline.errors import WenmaiError
from pipeline.job import Job
from pipeline.progress import in_words, log
from pipeline.settings.sections import Crawl
from spark_jobs.tasks import each

_IN_TASK = 16  # files. The driver hears of progress, and of a block, between rounds of this many
_FAILURES_SHOWN = 10


@dataclass
class _Outcome:
    results: list[Any] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    blocked: str = ""
    traffic: Counter[str] = field(default_factory=Counter)


def download(job: Job, label: str, items: Sequence[Any], work: Callable[[Client, Any], Any]) -> list[Any]:
    """A file that fails does not stop the others, and is reported once they are done."""
    settings, total = job.settings.crawl, _Outcome()
    for start in range(0, len(items), settings.connections * _IN_TASK):
        batch = items[start : start + settings.connections * _IN_TASK]
        shares = [batch[at :: settings.connections] for at in range(min(settings.connections, len(batch)))]
        for outcome in each(job, label, shares, partial(_in_turn, work, settings, len(shares))):
            total.results += outcome.results
            total.failures += outcome.failures
            total.blocked = total.blocked or outcome.blocked
            total.traffic += outcome.traffic
        done = f"{len(total.results):,} of {len(items):,} files"
        log.info(
            "%s: %s, %s in %s requests", label, done, in_words(total.traffic["bytes"]), f"{total.traffic['requests']:,}"
        )
        if total.blocked:
            raise Blocked(
                f"{total.blocked} The server may have blocked this address, so nothing more is asked. Finished files "
                "are kept. Wait, lower crawl.requests_per_second, and run again."
            )
    if total.failures:
        raise WenmaiError(
            f"{len(total.failures):,} of {len(items):,} files could not be read. The others are kept, and a rerun asks "
            "for these alone. To go on without a WARC or WET file, name it in crawl.skip.\n"
            + "\n".join(total.failures[:_FAILURES_SHOWN])
        )
    return total.results


def _in_turn(work: Callable[[Client, Any], Any], settings: Crawl, sharers: int, items: Sequence[Any]) -> _Outcome:
    """Failures are returned and not raised, because Spark would try the task again at once."""
    client, outcome = Client(settings, sharers), _Outcome()
    for item in items:
        try:
            outcome.results.append(work(client, item))
        except Unavailable as error:
            outcome.failures.append(str(error))
        except Blocked as error:
            outcome.blocked = str(error)
            break
    outcome.traffic.update(requests=client.requests, bytes=client.received)
    return outcome
