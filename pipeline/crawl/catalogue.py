"""Which crawls there are, and which files each has."""

import gzip
import json
import re
from collections import Counter
from functools import lru_cache

from pipeline.crawl.client import Client, Unavailable
from pipeline.errors import UsageError, WenmaiError
from pipeline.job import CRAWL_NAME
from pipeline.readers.kinds import DAMAGED
from pipeline.sampling import digest
from pipeline.settings.sections import Crawl

_OFFICIAL = ("https://data.commoncrawl.org", "s3://commoncrawl")
_OFFICIAL_LIST = "https://index.commoncrawl.org/collinfo.json"
_PATH = re.compile(r"\w[\w./=+-]*")


def crawls(settings: Crawl) -> list[str]:
    """Oldest first."""
    client = Client(settings)
    url = settings.list_url or (_OFFICIAL_LIST if settings.base_url in _OFFICIAL else client.url("collinfo.json"))
    try:
        names = sorted(entry["id"] for entry in json.loads(client.get(url)) if CRAWL_NAME.fullmatch(entry["id"]))
    except ValueError, KeyError, TypeError:
        names = []
    if not names:
        raise WenmaiError(f"{url} is no list of crawls. Name one with crawl.list_url.")
    return names


@lru_cache(maxsize=8)  # a published crawl never changes
def paths(crawl: str, kind: str, settings: Crawl) -> list[str]:
    """`kind` is `warc`, `wet` or `cc-index-table`."""
    client, listing = Client(settings), f"crawl-data/{crawl}/{kind}.paths.gz"
    try:
        found = gzip.decompress(client.get(listing)).decode().split()
    except Unavailable as error:
        raise (UsageError if error.missing else WenmaiError)(f"Cannot list the files of {crawl}. {error}") from None
    except DAMAGED:
        found = []
    # A path that could lead out of the crawl's base is never followed.
    inside = "" if kind == "cc-index-table" else f"crawl-data/{crawl}/"
    if not found or not all(_PATH.fullmatch(path) and ".." not in path and path.startswith(inside) for path in found):
        raise WenmaiError(f"{client.url(listing)} is no list of paths.")
    return found


def stem(path: str) -> str:
    """What a WARC file and the WET file made from it have in common: their segment and name."""
    *folders, name = path.split("/")
    return "/".join([*folders[-2:-1], name.partition(".warc")[0]])


def across_segments(found: list[str]) -> list[str]:
    """In an order whose every start is a sample: a file of each segment, then a second of each, and so on."""
    taken = Counter[str]()
    ranked = []
    for path in sorted(found, key=lambda path: digest(stem(path))):
        segment = stem(path).rpartition("/")[0]
        ranked.append((taken[segment], digest(segment), path))
        taken[segment] += 1
    return [path for *_, path in sorted(ranked)]
