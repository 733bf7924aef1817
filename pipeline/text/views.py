"""Views of text: tables that give each code point its replacement, or `SKIP`.

Matching and scoring see one folded form of width, case and script. Stored text is never folded.
"""

import sys
import unicodedata
from functools import cache

import numpy as np
from opencc import OpenCC

SKIP = 0xFFFFFFFF
_FIRST_ASTRAL, _FIRST_ASTRAL_HAN, _END_OF_HAN = 0x10000, 0x20000, 0x40000

# Traditional text quotes with corner brackets, and NFKC would turn an ellipsis into three characters.
_PUNCTUATION = str.maketrans("「」『』…", "“”‘’…")


@cache
def verbatim() -> np.ndarray:
    return np.arange(sys.maxunicode + 1, dtype=np.uint32)


@cache
def folded() -> np.ndarray:
    """Half-width, lower-case and Simplified, without white space or invisible characters."""
    table = verbatim().copy()
    visible = [c for c in map(chr, range(_FIRST_ASTRAL)) if unicodedata.category(c) not in ("Cc", "Cf", "Cs")]
    visible = [c for c in visible if not c.isspace()]
    narrow = (unicodedata.normalize("NFKC", c).lower() for c in visible)
    single = [new if len(new) == 1 else old for old, new in zip(visible, narrow, strict=True)]
    simplified = OpenCC("t2s").convert("\n".join(single)).translate(_PUNCTUATION).split("\n")
    table[:_FIRST_ASTRAL] = SKIP
    table[[ord(c) for c in visible]] = [ord(c) for c in simplified]
    return table


@cache
def letters() -> np.ndarray:
    """The folded view without punctuation and symbols, so that those cannot hide a term or a copy."""
    table = folded().copy()
    table[[code for code in range(_FIRST_ASTRAL) if not chr(code).isalnum()]] = SKIP
    table[_FIRST_ASTRAL:_FIRST_ASTRAL_HAN] = table[_END_OF_HAN:] = SKIP
    return table


@cache
def letters_in_lines() -> np.ndarray:
    return _with_newline(letters())


@cache
def folded_in_lines() -> np.ndarray:
    return _with_newline(folded())


def _with_newline(view: np.ndarray) -> np.ndarray:
    table = view.copy()
    table[ord("\n")] = ord("\n")
    return table


@cache
def only_traditional() -> np.ndarray:
    """The characters that Simplified script writes otherwise."""
    table, han = np.full_like(verbatim(), SKIP), slice(0x3400, 0xA000)
    table[han] = np.where(folded()[han] != verbatim()[han], verbatim()[han], SKIP)
    return table


@cache
def beyond_ascii() -> np.ndarray:
    """Text as written, less ASCII and white space: the part whose language is in doubt."""
    table = verbatim().copy()
    table[:0x80] = table[folded() == SKIP] = SKIP
    return table
