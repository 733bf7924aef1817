"""A page's title and main text."""

from collections import Counter
from collections.abc import Iterator

from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.html import HTMLTree

# resiliparse's time grows with the square of the depth: 10,000 nested tags take 2 s. Browsers stop at 512 too.
MAX_DEPTH = 512
_TOO_DEEP = ">".join("*" * (MAX_DEPTH + 1))
_SHORTEST_PARAGRAPH = 20


def main_text(page: str) -> tuple[str, str] | None:
    """Title and text, or None if the page is nested deeper than `MAX_DEPTH`."""
    tree = HTMLTree.parse(page)
    if tree.document is None or tree.document.query_selector(_TOO_DEEP):
        return None
    text = extract_plain_text(tree, main_content=True, list_bullets=False, alt_texts=False)
    return tree.title or "", "\n".join(_without_second_copy([line.strip() for line in text.splitlines()]))


def _without_second_copy(lines: list[str]) -> Iterator[str]:
    """Many pages hold their article twice, for phones or for printing. More copies than two are left for the filter."""
    counts = Counter(lines)
    seen = set()
    for line in lines:
        if line not in seen:
            yield line
        if counts[line] == 2 and len(line) >= _SHORTEST_PARAGRAPH:
            seen.add(line)
