"""Tells from a file's fields which kind of task it is, and which field holds what."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from pipeline.errors import UsageError
from pipeline.tasks.example import Kind

_PAIRS = (
    ("text_a", "text_b"), ("sentence1", "sentence2"), ("text1", "text2"), ("premise", "hypothesis"),
    ("question1", "question2"), ("query", "title"), ("keyword", "abst"),
    ("question", "sentence"), ("query", "text"), ("query", "content"), ("query", "document"),
    ("句子1", "句子2"), ("文本1", "文本2"),
)  # fmt: skip
_TEXTS = (
    "text",
    "sentence",
    "text_a",
    "review",
    "content",
    "comment",
    "title",
    "query",
    "文本",
    "句子",
    "评论",
    "内容",
    "标题",
)
_LABELS = ("label", "labels", "category", "class", "sentiment", "标签", "类别", "分类", "情感")
_SOURCES = (
    ("source", "target"),
    ("src", "tgt"),
    ("question", "answer"),
    ("input", "output"),
    ("text", "summary"),
    ("原文", "摘要"),
)
FIELDS = {*_TEXTS, *_LABELS, *(name for pair in (*_PAIRS, *_SOURCES) for name in pair), "context", "question"}


@dataclass(frozen=True)
class Fields:
    kind: Kind
    inputs: tuple[str, ...]
    gold: str | None = None
    skips_first: bool = False  # its first row is a header of unknown names


def fields_of(rows: list[dict[str, Any]], name: str, kind: Kind | None = None) -> Fields:
    """`kind` is that of the model that is to read the rows, which then need no gold."""
    first = rows[0]
    has = {field for row in rows[:100] for field, value in row.items() if value not in (None, "")}
    label = next((field for field in _LABELS if field in has), None)
    text = next((field for field in _TEXTS if field in has), None)
    pair = next((pair for pair in _PAIRS if set(pair) <= has), None)
    source = next((pair for pair in _SOURCES if pair[0] in has and (pair[1] in has or kind == "generation")), None)
    if {"context", "question"} <= has:
        return Fields("answering", ("question", "context"), "answers" if "answers" in has else "answer")
    if text and ("entities" in has or isinstance(first.get("label"), dict) or kind == "tagging"):
        return Fields("tagging", (text,), "entities" if "entities" in has else "label")
    if source and not label:
        return Fields("generation", source[:1], source[1])
    if (pair or text) and (label or kind):
        return Fields("pairs", pair, label) if pair else Fields("classification", (str(text),), label)
    if found := _by_content(rows, [field for field in first if field in has], kind):
        return found
    if empty := [field for field in first if field in FIELDS and field not in has]:
        raise UsageError(f"The field `{empty[0]}` of {name} is empty.")
    raise UsageError(
        f"Cannot tell what task {name} is from its fields: {', '.join(field[:40] for field in list(first)[:30])}. "
        "Name them `text` and `label`; `text_a`, `text_b` and `label`; `text` and `entities`; "
        "`context`, `question` and `answers`; or `source` and `target`."
    )


def _by_content(rows: list[dict[str, Any]], names: list[str], kind: Kind | None) -> Fields | None:
    """One or two columns of text, and just one whose values keep coming back. A column of numbers is an index."""
    if not all(isinstance(value, str | int) for value in rows[0].values()):
        return None
    counts = {name: Counter(str(row.get(name, "")) for row in rows) for name in names}
    size = {name: sum(len(value) * n for value, n in counts[name].items()) / len(rows) for name in names}
    labels = [name for name in names if 2 * len(counts[name]) <= len(rows) and size[name] < 16]
    texts = [name for name in names if name not in labels and sum(v.isdigit() for v in counts[name]) < len(rows) - 1]
    if len(labels) > 1 or len(texts) not in (1, 2) or not (labels or kind):
        return None
    label = labels[0] if labels else None
    # A first label that no other row has is the column's name, unless it is a number.
    is_header = bool(label and label.isdigit() and counts[label][top := rows[0][label]] == 1 and not top.isdigit())
    return Fields("pairs" if texts[1:] else "classification", tuple(texts), label, is_header)
