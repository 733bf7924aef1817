"""One task of the extract stage."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.crawl.client import Client
from pipeline.crawl.index import Locations
from pipeline.crawl.reading import read_crawl
from pipeline.errors import WenmaiError
from pipeline.extract.documents import SCHEMA, documents, unreadable_sources
from pipeline.fetch.listing import as_it_is_now, content_hash
from pipeline.takedown import erasing
from pipeline.workspace.batches import Source
from pipeline.workspace.layout import Workspace
from pipeline.workspace.parts import Part
from pipeline.workspace.tables import row_groups


def locations_of(workspace: Workspace, batch: int) -> Locations:
    return Locations(workspace.batch(batch) / "index")


def extract_part(part: Part, sources: list[Source], client: Client | None = None) -> tuple[int, Counter[str]]:
    """Returns the number of records, and of unreadable ones by file. A crawl's file needs the client."""
    if not part.workspace.exists():
        raise WenmaiError(
            f"An executor cannot see {part.workspace.root}. Use s3:// or a folder that all of them mount."
        )
    output = part.outputs["extract"]
    if client and (done := output.manifest()):  # by an earlier try of this task, which has many files
        return done["records"], Counter(done["unreadable"])
    contents: dict[int, str | None] = {}
    gone = [s.uri for s in sources if not s.crawl and not ((now := as_it_is_now(s)) and now.is_as(s))]
    if client:
        read = partial(read_crawl, client, locations_of(part.workspace, part.batch))
        tables = documents(sources, part.batch, part.settings.extract, read)
    elif not gone:
        contents = {source.index: content_hash(source) for source in sources if source.opens_file}
        tables = documents(sources, part.batch, part.settings.extract)
    elif output.file().is_file() and output.inspect() == (None, []):  # only the manifest is lost
        tables = row_groups(output.file())
    else:
        raise WenmaiError(
            f"{gone[0]} has to be read for batch {part.batch}, but has changed or gone since it was added. "
            "Put it back as it was, undo the change to the extract settings, or start a new workspace."
        )
    erased = erasing.erased_ids(part.workspace, part.name)
    counts, unreadable = Counter(dict.fromkeys(("records", "texts", "lines"), 0)), Counter[str]()

    def counted() -> Iterator[pa.Table]:
        for table in tables:
            texts = table["reason"].null_count
            counts.update(
                records=len(table), texts=texts, lines=texts + pc.sum(pc.count_substring(table["text"], "\n")).as_py()
            )
            unreadable.update(unreadable_sources(table))
            yield erasing.blanked(table, erased)

    output.write(SCHEMA, counted())
    output.commit(["parquet"], **counts, unreadable=unreadable, contents=contents)
    return counts["records"], unreadable
