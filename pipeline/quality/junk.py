"""Junk made up from good prose. It has the prose's own topics and lengths, so those cannot tell the two apart."""

import random
import re
import tomllib
from collections import Counter
from collections.abc import Callable
from functools import cache
from importlib import resources

_CLAUSE = re.compile(r"[^。！？，；\s]{6,}")
_SENTENCE = re.compile(r"[^。！？\n]+[。！？]?")
_HAN = re.compile(r"[\u4e00-\u9fff]{4,}")
_ELLIPSES = ("...", "...", "…", "……", "......", "...[详细]", "...【详情】", "…阅读全文", "...查看更多", "...>>", "")

Maker = Callable[[str, list[str], random.Random], str]  # from a text, all the prose, and a source of chance


@cache
def _phrases() -> dict[str, list[str]]:
    table = tomllib.loads((resources.files(__package__) / "phrases.toml").read_text("utf-8"))
    return {
        name: text.strip().splitlines() if name in ("advertising", "notices") else text.split()
        for name, text in table.items()
    }


@cache
def _thesaurus() -> dict[str, list[str]]:
    return {word: odd.split(",") for word, _, odd in (entry.partition(">") for entry in _phrases()["synonyms"])}


def _keyword(text: str, rng: random.Random) -> str:
    grams = Counter(run[at : at + 4] for run in _HAN.findall(text) for at in range(len(run) - 3))
    return (rng.choice(grams.most_common(3))[0] if grams else text)[: rng.randint(2, 4)]


def teasers(text: str, prose: list[str], rng: random.Random) -> str:
    """A page of headlines and cut-off leads."""
    with_leads, with_dates, ellipsis = rng.random() < 0.7, rng.random() < 0.4, rng.choice(_ELLIPSES)
    lines: list[str] = []
    while sum(map(len, lines)) < len(text):
        other = rng.choice(prose)
        lines.append(rng.choice(_CLAUSE.findall(other[:500]) or [other])[:30])
        if with_leads:
            lines.append(other[: rng.randint(30, 130)] + ellipsis)
        if with_dates:
            lines.append(f"{rng.randint(2005, 2026)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}")
    return "\n".join(lines)


def advertising(text: str, prose: list[str], rng: random.Random) -> str:
    """Sales talk in the place of most sentences."""
    keyword, share, pitches = _keyword(text, rng), rng.uniform(0.5, 1), _phrases()["advertising"]
    return _SENTENCE.sub(lambda old: rng.choice(pitches).format(k=keyword) if rng.random() < share else old[0], text)


def notices(text: str, prose: list[str], rng: random.Random) -> str:
    """Disclaimers, rules and prompts, with little else."""
    share = rng.uniform(0.7, 1)
    return _SENTENCE.sub(lambda old: rng.choice(_phrases()["notices"]) if rng.random() < share else old[0], text[:500])


def stuffing(text: str, prose: list[str], rng: random.Random) -> str:
    """Search phrases forced in between clauses."""
    keyword, share, phrases = _keyword(text, rng), rng.uniform(0.2, 0.6), _phrases()
    places = rng.choices(["", *phrases["places"]], k=rng.choice((1, 1, 8)))

    def stuffed(clause: re.Match[str]) -> str:
        phrase = rng.choice(places) + rng.choice(phrases["modifiers"]).format(k=keyword)
        return phrase + rng.choice(("", "，")) + clause[0] if rng.random() < share else clause[0]

    return _CLAUSE.sub(stuffed, text)[: len(text)]


def spun(text: str, prose: list[str], rng: random.Random) -> str:
    """Common words exchanged for stilted neighbours, as article spinners do to hide a copy."""
    thesaurus, share = _thesaurus(), rng.uniform(0.6, 1)
    chosen: dict[str, str] = {}
    pieces, at = [], 0
    while at < len(text):
        word = text[at : at + 2] if text[at : at + 2] in thesaurus else text[at]
        if word in thesaurus and word not in chosen:
            chosen[word] = rng.choice(thesaurus[word]) if rng.random() < share else word
        pieces.append(chosen.get(word, word))
        at += len(word)
    return "".join(pieces)


MAKERS: tuple[Maker, ...] = (teasers, advertising, notices, stuffing, spun)
