"""Masks personal data. Checksums and layouts tell it from dates, prices, ISBNs and order numbers."""

import re
import unicodedata

_GAP = "[ \u3000\xa0－-]"
_RUN = re.compile(rf"\d(?:{_GAP}?\d){{10,}}(?:{_GAP}?[XxＸｘ](?![A-Za-z]))?")
_GROUP = re.compile(r"[\dXxＸｘ]+")
_LONGEST = 19

_MOBILE = re.compile(r"(?:(?:00)?86)?1[3-9]\d{9}")
_RESIDENT = re.compile(r"[1-8]\d{5}(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])\d{3}[\dX]")
_CARD = re.compile(r"(?:62|60|4\d|5[1-5]|35|95)\d{14}(?:\d{1,3})?|3[47]\d{13}")
_NOT_PERSONAL = re.compile(r"(?:[单單]|[编編]|流水|序列)[号號][码碼]?[为為是:： ]*$|(?<!\d)0[.．]$|(?i:isbn)[:： ]*$")

_DECIMAL = re.compile(r"\d[.．]$")

_ALNUM = "A-Za-z0-9Ａ-Ｚａ-ｚ０-９"
_LOCAL = f"[{_ALNUM}._%+．＿-]"
_EMAIL = re.compile(rf"(?<!{_LOCAL}){_LOCAL}++ ?[@＠] ?(?:[{_ALNUM}-]{{1,63}}[.．]){{1,6}}[A-Za-zＡ-Ｚａ-ｚ]{{2,24}}")


def mask(text: str) -> str:
    if "@" in text or "＠" in text:
        text = _EMAIL.sub("[邮箱]", text)
    return _RUN.sub(_mask_run, text)


def _mask_run(run: re.Match[str]) -> str:
    """A run of digits and gaps may hold several numbers. Each starts and ends with a group of digits."""
    text = run[0]
    groups = [(m.start(), m.end(), unicodedata.normalize("NFKC", m[0]).upper()) for m in _GROUP.finditer(text)]
    before = run.string[max(0, run.start() - 12) : run.start()]
    pieces, copied, first = [], 0, 0
    while first < len(groups):
        digits, found = "", None
        for last in range(first, len(groups)):
            digits += groups[last][2]
            if len(digits) > _LONGEST:
                break
            # A row of short figures, as in a table, is no number, though one spelled digit by digit is.
            sizes = {len(group[2]) for group in groups[first + 1 : last]}
            if (sizes <= {1} or min(sizes) >= 3) and (name := _identify(digits, "" if first else before)):
                found = last, name
        if found:
            pieces += [text[copied : groups[first][0]], found[1]]
            first, copied = found[0], groups[found[0]][1]
        first += 1
    return "".join(pieces) + text[copied:]


def _identify(digits: str, before: str) -> str | None:
    if _RESIDENT.fullmatch(digits):
        values = [10 if digit == "X" else int(digit) for digit in digits]
        if sum(value << place for place, value in enumerate(reversed(values))) % 11 == 1:  # ISO 7064 MOD 11-2
            return "[身份证号]"
    if _NOT_PERSONAL.search(before):
        return None
    if _MOBILE.fullmatch(digits):
        return "[手机号]"
    if _CARD.fullmatch(digits) and not _DECIMAL.search(before):
        doubled = (int(digit) << place % 2 for place, digit in enumerate(reversed(digits)))
        if sum(value // 10 + value % 10 for value in doubled) % 10 == 0:  # Luhn
            return "[银行卡号]"
    return None
