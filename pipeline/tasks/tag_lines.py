"""Entities in CoNLL's layout: a character or word and its tag on each line, and an empty line after each sentence."""

import re
from typing import Any

_LINE = re.compile(r"(.*?)[\t ,](O|[BIMES][-_][^\s,]+)[\t ,]*")
_LOOKED_AT = 200  # lines


def has_tag_lines(text: str) -> bool:
    """Classes could have such names too, but their texts are not a few characters long."""
    lines = [_LINE.fullmatch(line) for line in text.split("\n", _LOOKED_AT)[:_LOOKED_AT] if line.strip("\t ,")]
    lengths = [len(line[1]) for line in lines if line]
    return len(lengths) > 0.9 * len(lines) and sum(lengths) < 5 * len(lengths)


def tagged_rows(text: str) -> list[dict[str, Any]]:
    """BIO, BIOES or BMES. A tag that goes on with no entity starts one. Raises ValueError for a line without a tag."""
    rows: list[dict[str, Any]] = [{"text": "", "entities": []}]
    before = "O"
    for number, line in enumerate(text.split("\n"), 1):
        if not (match := _LINE.fullmatch(line)):
            if line.strip("\t ,") and number > 1:  # the first may be a header
                raise ValueError(f"line {number} has no tag")
            rows.append({"text": "", "entities": []})
            before = "O"
            continue
        row, tag = rows[-1], match[2]
        start = len(row["text"])
        row["text"] += (match[1] if match[1] != '","' else ",") or " "
        if tag[0] in "IME" and before[0] in "BIM" and before[2:] == tag[2:]:
            row["entities"][-1]["end"] = len(row["text"])
        elif tag != "O":
            row["entities"].append({"start": start, "end": len(row["text"]), "type": tag[2:]})
        before = tag
    return [row for row in rows if row["text"]]
