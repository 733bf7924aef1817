"""One task of the extract stage."""

from collections import Counter
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.errors import WenmaiError
from pipeline.extract.documents import SCHEMA, documents, unreadable_sources
from pipeline.fetch.listing import as_it_is_now, content_hash
from pipeline.takedown import erasing
from pipeline.workspace.batches import Source
from pipeline.workspace.parts import Part
from pipeline.workspace.tables import row_groups


def extract_part(part: Part, sources: list[Source]) -> tuple[int, Counter[str]]:
    """Returns the number of records, and of unreadable ones by file."""
    if not part.workspace.exists():
        raise WenmaiError(
            f"An executor cannot see {part.workspace.root}. Use s3:// or a folder that all of them mount."
        )
    output = part.outputs["extract"]
    gone = [source.uri for source in sources if not (now := as_it_is_now(source)) or not now.is_as(source)]
    if not gone:
        contents = {source.index: content_hash(source) for source in sources if source.opens_file}
        tables = documents(sources, part.batch, part.settings.extract)
    elif output.file().is_file() and output.inspect() == (None, []):  # only the manifest is lost
        contents, tables = {}, row_groups(output.file())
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
