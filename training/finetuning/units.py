"""What the metrics for text count: Chinese characters, and the words and numbers of other scripts."""

import re

_HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_UNIT = re.compile(rf"[{_HAN}]|[^\W_{_HAN}]+")
_BESIDE_CHINESE = re.compile(rf"(?<=[{_HAN}\u3000-\u303f\uff00-\uffef]) | (?=[{_HAN}\u3000-\u303f\uff00-\uffef])")


def spaced(text: str) -> str:
    """For libraries that split at spaces. Punctuation and case do not count."""
    return " ".join(_UNIT.findall(text.lower()))


def unspaced(text: str) -> str:
    """BERT's tokenizer decodes with a space between all tokens."""
    return _BESIDE_CHINESE.sub("", text)
