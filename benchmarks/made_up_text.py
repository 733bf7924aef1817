"""Any amount of text, from real sentences drawn at random: about 1,000 characters a document, from 2,000 hosts.

One document in ten is an exact copy of a recent one, one in ten a copy with a few edits, and a third of the hosts
end their pages in a footer.
"""

import gzip
import random
import re
from collections import deque
from pathlib import Path

import orjson

from pipeline.readers.kinds import read

_SENTENCE = re.compile(r"[^。！？\s]{12,90}[。！？]")
_HOSTS = 2000


def real_texts(folder: Path) -> list[str]:
    return [record.text for path in sorted(folder.glob("*.jsonl.gz")) for record in read(str(path), 10 << 20)]


def rows(path: Path) -> list[dict]:
    return [orjson.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


def edited(text: str, changes: int, rng: random.Random) -> str:
    """Characters replaced, put in or taken out, at random places."""
    characters = list(text)
    for at in rng.sample(range(len(text)), changes):
        other = chr(rng.randrange(0x4E00, 0x9FA5))
        characters[at] = rng.choice((other, other + characters[at], "")) if text[at] != "\n" else "\n"
    return "".join(characters)


def write_text(path: Path, reference: Path, megabytes: float, seed: int = 0) -> int:
    """JSON Lines with that much text in UTF-8. Returns the number of documents."""
    rng = random.Random(seed)
    sentences = sorted({sentence for text in real_texts(reference) for sentence in _SENTENCE.findall(text)})
    recent: deque[str] = deque(maxlen=20_000)
    size = count = 0
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        while size < megabytes * 1e6:
            chance, host = rng.random(), rng.randrange(_HOSTS)
            if recent and chance < 0.2:
                text = edited(rng.choice(recent), 2 * (chance < 0.1), rng)
            else:
                paragraphs = (rng.choices(sentences, k=rng.randint(2, 4)) for _ in range(rng.randint(3, 12)))
                recent.append(text := "\n".join(map("".join, paragraphs)))
            if host % 3 == 0:
                text += f"\n本文由第{host}号编辑部整理发布，未经许可，不得转载。"
            row = {"url": f"https://site{host}.example/{seed}/{count}", "text": text}
            file.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
            size, count = size + len(text.encode()), count + 1
    return count
