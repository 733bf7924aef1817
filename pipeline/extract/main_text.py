"""The title and main text of a page, or of plain text that may be a dump of one."""

import re
from typing import NamedTuple

import numpy as np

from pipeline.extract import blocks, markup
from pipeline.extract.selection import Described, Selector, shipped
from pipeline.extract.wording import CHARACTERS, COPIES

MOST_BLOCKS = 200_000
_MOST_LINES = 20_000  # a longer text is a book, and no page

# Few of the labelled pages are threads, so the model is too doubtful of posts.
_LIKELY, _LIKELY_POST = 0.45, 0.26
# Plain text is often clean already, so it loses lines only if several are surely no main text.
_SURELY_NOT, _FEWEST_SURE, _DOUBT = 0.1, 3, 0.35
_SHORTEST_PARAGRAPH = 20

_TITLE_PARTS = re.compile(r"\s*(?:[_|｜»«]|--+|——|\s[-–—·/]\s|(?<=[^\x00-\x7f])\s?[-–－]|[-–－](?=[^\x00-\x7f]))+\s*")
_TAIL = re.compile(
    r"\s*[(（【\[]\s*(?:[责責]任)?(?:[编編][辑輯]|[责責][编編])\s*[:：][^()（）【】\[\]\n]{0,30}[)）】\]]$"
    r"|(?<=[。！？”\n])\s*(?:返回\w{1,6}，)?(?:查看更多|[继繼][续續][阅閱][读讀]|(?:[阅閱][读讀]|展[开開])全文)[>»]*$"
)


class MainText(NamedTuple):
    title: str
    text: str
    chance: float  # that there is any main text, and the page is not one of links or teasers
    page: str = ""  # all the text that it was chosen from


def of_html(page: str, url: str = "") -> MainText | None:
    """None if the page is past a limit of nesting or size."""
    parsed = markup.parse(page)
    if parsed is None:
        return None
    cut = blocks.of_markup(parsed[1])
    if len(cut.blocks) > MOST_BLOCKS:
        return None
    found = choose_blocks(Described(cut, parsed[0], url), shipped("html"))
    return found._replace(page=f"{parsed[0]}\n{cut.text.tobytes().decode()}")


def of_plain_text(text: str) -> MainText:
    if not _FEWEST_SURE <= text.count("\n") + 1 <= _MOST_LINES:
        return MainText("", text, 1.0)
    return choose_lines(Described(blocks.of_lines(text)), shipped("plain"))


def choose_blocks(page: Described, selector: Selector) -> MainText:
    title = _without_site(page.title)
    if not len(page.counts):
        return MainText(title, "", 0.0)
    belief = selector.believe(page)
    if belief.headline >= 0 and len(page.counts) > 1:
        belief.blocks[belief.headline] = 0
        (headline,) = page.page.lines(np.array([belief.headline]))
        # A block that only repeats the `<title>`, or the end of its headline, adds nothing to it.
        title = title if headline == page.title or title.find(headline) > 0 else headline
    # Where no block is likely, the likeliest are still the page's text, and `chance` says what they are worth.
    chosen = belief.blocks > np.clip(belief.blocks.max() / 2, 0.05, _LIKELY_POST if page.signs_of_thread else _LIKELY)
    twice = (page.counts[chosen, COPIES] == 2) & (page.counts[chosen, CHARACTERS] >= _SHORTEST_PARAGRAPH)
    lines = _without_second_copies(page.page.lines(chosen), twice)
    return MainText(title, _without_tail("\n".join(lines)), belief.page)


def choose_lines(page: Described, selector: Selector) -> MainText:
    belief = selector.believe(page)
    is_dump = (belief.blocks < _SURELY_NOT).sum() >= _FEWEST_SURE
    least = _DOUBT if is_dump else 0
    return MainText("", "\n".join(page.page.lines(belief.blocks >= least)), belief.page)


def _without_tail(text: str) -> str:
    """Less a credit or a "read more" that shares the last paragraph's block."""
    return text[:-100] + _TAIL.sub("", text[-100:])


def _without_second_copies(lines: list[str], twice: np.ndarray) -> list[str]:
    """Many pages hold their article twice, for phones or for printing. More copies than two are left for the filter."""
    first = {line: at for at, line in reversed(list(enumerate(lines)))}
    return [line for at, line in enumerate(lines) if not twice[at] or first[line] == at]


def _without_site(title: str) -> str:
    """A `<title>` usually starts with the headline, unless a much longer part follows."""
    parts = _TITLE_PARTS.split(title[:500])
    longest = max(parts, key=len)
    return parts[0] if 2 * len(parts[0]) > len(longest) else longest
