"""Examples made up from good prose. They have its own topics and lengths, so those cannot tell junk from it."""

import random
import re
import tomllib
from collections import Counter
from collections.abc import Callable
from functools import cache
from importlib import resources

_CLAUSE = re.compile(r"[^。！？，；\s]{6,}")
_SENTENCE = re.compile(r"[^。！？\n]+[。！？]?")
_CHARACTER = re.compile(r"[\u4e00-\u9fff]")
_HAN = re.compile(r"[\u4e00-\u9fff]{4,}")

Maker = Callable[[str, random.Random], str]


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


def advertising(text: str, rng: random.Random) -> str:
    """Sales talk in the place of most sentences."""
    keyword, share, pitches = _keyword(text, rng), rng.uniform(0.5, 1), _phrases()["advertising"]
    return _SENTENCE.sub(lambda old: rng.choice(pitches).format(k=keyword) if rng.random() < share else old[0], text)


def notices(text: str, rng: random.Random) -> str:
    """Disclaimers, rules and prompts, with little else."""
    share = rng.uniform(0.7, 1)
    return _SENTENCE.sub(lambda old: rng.choice(_phrases()["notices"]) if rng.random() < share else old[0], text[:500])


def stuffing(text: str, rng: random.Random) -> str:
    """Search phrases forced in between clauses."""
    keyword, share, phrases = _keyword(text, rng), rng.uniform(0.2, 0.6), _phrases()
    places = rng.choices(["", *phrases["places"]], k=rng.choice((1, 1, 8)))

    def stuffed(clause: re.Match[str]) -> str:
        phrase = rng.choice(places) + rng.choice(phrases["modifiers"]).format(k=keyword)
        return phrase + rng.choice(("", "，")) + clause[0] if rng.random() < share else clause[0]

    return _CLAUSE.sub(stuffed, text)[: len(text)]


def spun(text: str, rng: random.Random) -> str:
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


JUNK: tuple[Maker, ...] = (advertising, notices, stuffing, spun)


def unfamiliar(text: str, rng: random.Random) -> str:
    """Prose in a cipher, punctuated as talk or verse. As a positive, it teaches that a strange genre is not junk."""
    cipher = {ord(old): rng.choice(_in_use()) for old in sorted(set(_CHARACTER.findall(text)))}
    clauses = re.sub(rf"\w{{{rng.randint(4, 20)}}}(?=\w)", r"\g<0>，", text.translate(cipher))
    return re.sub("。", lambda _: rng.choice("。？！"), clauses)


def scrambled(text: str, rng: random.Random) -> str:
    """Junk with its characters shuffled. As a positive, it teaches that junk lies in phrases, and not in characters.

    Real gibberish is left to perplexity.
    """
    junk = rng.choice(JUNK)(text, rng)
    characters = _CHARACTER.findall(junk)
    rng.shuffle(characters)
    return _CHARACTER.sub(lambda _: characters.pop(), junk)


NOT_JUNK: tuple[Maker, ...] = (unfamiliar, scrambled, scrambled)


@cache
def _in_use() -> str:
    """The first level of GB 2312."""
    return b"".join(bytes([row, cell]) for row in range(0xB0, 0xD7) for cell in range(0xA1, 0xFF)).decode("gb2312")
