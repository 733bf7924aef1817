"""Which of a document's recurring lines are cut, and its text without them."""

import re
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

_SKIPPED_AT_EDGE = 30  # characters, such as a byline or a date, that may stand between boilerplate and the edge
_QUOTED = re.compile(r"\s*[“「『\"]|(?:\w{5}[，。？！、]){2,}$|(?:\w{7}[，。？！、]){2,}$")  # or classical verse
_HEADING = re.compile(r"\s*(?:第.{1,5}[章节節条條步]|[（(]?[\d一二三四五六七八九十]+[、.．)）])|.*[:：]$")


def choose(lines: list[str], at_edges: Collection[int], on_site: Collection[int]) -> list[int]:
    """`at_edges` recur near the start or end of documents anywhere, and `on_site` anywhere in those of this host."""
    recurring = {*at_edges, *on_site}
    cut = set(on_site)
    for order in (range(len(lines)), reversed(range(len(lines)))):
        skipped = 0
        for at in order:
            if at in recurring:
                cut.add(at)
            elif (skipped := skipped + len(lines[at])) > _SKIPPED_AT_EDGE:
                break

    quoted: set[int] = set()
    for at in sorted(cut):
        introduced = at > 0 and at - 1 not in recurring and lines[at - 1].endswith((":", "："))
        if introduced or _QUOTED.match(lines[at]):
            quoted.add(at)
    cut -= quoted
    for at in sorted(cut, reverse=True):
        if at + 1 < len(lines) and at + 1 not in cut and _HEADING.match(lines[at]):
            cut.remove(at)
    return sorted(cut)


def without(lines: list[str], cut: list[int]) -> str:
    gone = set(cut)
    return "\n".join(line for at, line in enumerate(lines) if at not in gone)


def without_lines(documents: pa.Table, cuts: pa.ChunkedArray) -> pa.Table:
    """`cuts` has a list of line numbers, or null, for each row."""
    if cuts.null_count == len(cuts):
        return documents
    changed = cuts.is_valid().combine_chunks()
    texts = documents["text"].combine_chunks()
    pairs = zip(texts.filter(changed).to_pylist(), cuts.drop_null().to_pylist(), strict=True)
    left = [without(text.split("\n"), cut) for text, cut in pairs]
    texts = pc.replace_with_mask(texts, changed, pa.array(left, texts.type))
    return documents.set_column(documents.column_names.index("text"), "text", texts)
