"""Which files of the named crawls a job is to read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import mean

from pipeline.crawl import catalogue
from pipeline.crawl.client import Client, Unavailable
from pipeline.errors import UsageError
from pipeline.job import LATEST, Job
from pipeline.progress import in_words, log
from pipeline.settings.sections import Crawl
from pipeline.workspace.batches import CRAWL_SCHEME, Batch, Scope, Source

_FILES_TO_MEASURE = 3
_CHINESE_SHARE = 0.05


@dataclass(frozen=True)
class Plan:
    crawl: str
    scope: Scope
    sources: list[Source]  # those that the workspace lacks

    def __str__(self) -> str:
        if not self.sources:
            return f"{self.crawl}: no file to add"
        way, size = self.sources[0].version, sum(source.size for source in self.sources)
        what = "the Chinese records of " if way == "index" else ""
        files = f"{len(self.sources):,} of its {self.scope.files:,} {'WET' if way == 'wet' else 'WARC'} files"
        return f"{self.crawl}: {what}{files}, about {in_words(size)}" + ", and four columns of its index" * bool(what)


def plans(job: Job, *, only_to_show: bool = False) -> list[Plan]:
    """Without a limit or `--all`, the whole crawl is planned only to be shown."""
    settings, batches = job.settings.crawl, job.workspace.batches()
    names = {catalogue.crawls(settings)[-1] if name == LATEST else name for name in job.crawls}
    found = []
    for name in sorted(names):
        held = {catalogue.stem(s.path) for batch in batches for s in batch.files if s.crawl == name}
        listed = catalogue.paths(name, "wet" if settings.source == "wet" else "warc", settings)
        wanted = catalogue.across_segments(listed)[: None if job.everything else settings.files or None]
        new = [path for path in wanted if catalogue.stem(path) not in held and not is_skipped(path, settings)]
        size = _usual_size(tuple(new[:_FILES_TO_MEASURE]), settings) if new else 0
        sources = [Source(uri=CRAWL_SCHEME + path, size=size, version=settings.source) for path in new]
        plan = Plan(name, Scope(files=len(listed), whole=job.everything), sources)
        if new and not (job.everything or settings.files or only_to_show):
            raise UsageError(f"That is a whole crawl. {plan}. Give --all to read it, or sample with crawl.files=N.")
        found.append(plan)
    return found


def is_skipped(path: str, settings: Crawl) -> bool:
    return path.rpartition("/")[2] in {name.rpartition("/")[2] for name in settings.skip}


@lru_cache(maxsize=8)
def _usual_size(paths: tuple[str, ...], settings: Crawl) -> int:
    """No listing has sizes, and a crawl's files are much alike. One that fails now is reported when it is read."""
    client, sizes = Client(settings.model_copy(update={"tries": min(settings.tries, 3)})), []
    for path in paths:
        try:
            sizes.append(client.size(path))
        except Unavailable as error:
            log.info("Its size is unknown. %s", error)
    return round(mean(sizes or [0]) * (_CHINESE_SHARE if settings.source == "index" else 1))


def left_out(batches: Sequence[Batch]) -> Iterator[str]:
    """A warning for the files that `crawl.skip` took out, and that no later batch has."""
    held = {catalogue.stem(source.path) for batch in batches for source in batch.files if source.crawl}
    lacking = sorted({path for batch in batches for path in batch.skipped if catalogue.stem(path) not in held})
    if lacking:
        yield f"Files that were skipped are missing: {len(lacking):,}, such as {lacking[0]}."


def refreshing(job: Job) -> Job | None:
    """The job that takes in the crawls since the workspace's last, or None if the workspace is up to date."""
    job.workspace.require()
    batches, settings = job.workspace.batches(), job.settings.crawl
    scopes = {name: scope for batch in batches for name, scope in batch.crawls.items()}
    if not scopes:
        raise UsageError(f"{job.workspace.root} holds no crawl to go on from. Add one with `wenmai corpus latest`.")
    last = max(scopes)
    newer = [name for name in catalogue.crawls(settings) if name > last]
    if passed := newer[: -settings.catch_up]:
        log.warning(
            "Passing over %d older crawls, %s to %s. Name them to add them.", len(passed), passed[0], passed[-1]
        )
    if not newer and _is_released(job, batches[-1]):
        return None
    return replace(job, inputs=tuple(newer[-settings.catch_up :]), everything=scopes[last].whole, until="tokenize")


def _is_released(job: Job, batch: Batch) -> bool:
    """If not, an earlier refresh broke off."""
    return any(
        job.workspace.manifest(number)["batches"] == batch.number
        and (job.workspace.shards(number) / "manifest.json").is_file()
        for number in job.workspace.releases()[-1:]
    )
