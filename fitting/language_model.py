"""Fits pipeline/filter/language.ftz.

    python fitting/language_model.py CHINESE_PROSE... --translations FOLDER

CHINESE_PROSE is text in both scripts, in any format that Wenmai reads. FOLDER holds Debian's package descriptions
as uncompressed `Translation-<locale>` files. Message catalogues are read from /usr/share/locale.
"""

import argparse
import gettext
import random
import re
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import fasttext
from opencc import OpenCC

from pipeline.fetch.listing import list_sources
from pipeline.filter.language import excerpts
from pipeline.reference import passages
from pipeline.settings.sections import Extract

TARGET = Path(__file__).parents[1] / "pipeline/filter/language.ftz"
LOCALES = {"zh_CN": "zh-Hans", "zh_TW": "zh-Hant", "ja": "ja", "ko": "ko"}
LOCALES |= dict.fromkeys(("de", "fr", "ru", "uk", "el", "vi", "th", "pl", "tr", "ar", "he", "hi"), "other")
EXAMPLES_IN_CLASS = 24_000

# How text was written, and how it was then misread.
MISREADINGS = {
    "zh-Hans": [("utf-8", "gb18030"), ("utf-8", "gb18030"), ("utf-8", "big5"), ("gbk", "big5"), ("gbk", "utf-8")],
    "zh-Hant": [("big5", "gb18030"), ("utf-8", "gb18030"), ("utf-8", "big5"), ("utf-8", "cp1252"), ("big5", "cp1252")],
    "ja": [("cp932", "gb18030"), ("utf-8", "gb18030"), ("utf-8", "cp932"), ("euc_jp", "big5")],
    "ko": [("cp949", "gb18030"), ("cp949", "big5"), ("utf-8", "gb18030")],
    "other": [("cp1251", "gb18030"), ("cp1251", "big5"), ("utf-8", "gb18030"), ("cp874", "gb18030")],
}


def debian_text(translations: Path) -> dict[str, list[str]]:
    texts = defaultdict(list)
    for locale, label in LOCALES.items():
        for path in sorted(Path("/usr/share/locale", locale).glob("LC_MESSAGES/*.mo")):
            if not path.name.startswith("iso_"):  # lists of names, not sentences
                with path.open("rb") as file, suppress(UnicodeDecodeError):  # a few old ones are not UTF-8
                    texts[label].append("".join(gettext.GNUTranslations(file)._catalog.values()))
        if (path := translations / f"Translation-{locale}").exists():
            texts[label] += path.read_text("utf-8").split("\n\n")
    return {label: [re.sub(r"[\x00-\x7f]+", "", text) for text in found] for label, found in texts.items()}


def pieces(texts: list[str], count: int, rng: random.Random) -> list[str]:
    chosen = rng.choices(texts, [len(text) for text in texts], k=count)
    starts = (rng.randrange(max(1, len(text) - 20)) for text in chosen)
    return [text[start : start + rng.choice((20, 50, 100, 200))] for text, start in zip(chosen, starts, strict=True)]


def examples(prose: list[str], translations: Path, rng: random.Random) -> dict[str, list[str]]:
    debian = debian_text(translations)
    classes = {label: pieces(debian[label], EXAMPLES_IN_CLASS, rng) for label in ("ja", "ko", "other")}

    by_source = defaultdict(list)
    for table in passages(list_sources(prose), Extract()):
        for row in table.to_pylist():
            by_source[row["source"]].append(row["text"])
    # Each source counts equally, and each piece is given in both scripts, so that script is not confused with genre.
    share = EXAMPLES_IN_CLASS * 3 // 4 // len(by_source)
    chinese = [piece for texts in by_source.values() for piece in pieces(texts, share, rng)]
    # Menus, tables and lists of names are Chinese too, though few of their character pairs are common ones.
    words = [word for piece in chinese for word in re.findall("[一-鿿]{2,4}", piece)]
    # As many words for a rare character as for a common one, or a text on a rare subject looks like mojibake.
    having = defaultdict(list)
    for word in words:
        for character in word:
            having[character].append(word)
    rare = [word for found in having.values() if len(found) >= 5 for word in rng.choices(found, k=20)]
    for _ in range(EXAMPLES_IN_CLASS // 2):
        few = rng.sample(rng.choice((words, rare)), rng.choice((5, 15, 50)))
        chinese.append(rng.choice(("", "", "", "·", "、", "：", "★", "→")).join(rng.choices(few, k=rng.randint(8, 50))))
    for label, conversion in (("zh-Hans", OpenCC("t2s")), ("zh-Hant", OpenCC("s2tw"))):
        classes[label] = [*map(conversion.convert, chinese), *pieces(debian[label], EXAMPLES_IN_CLASS // 4, rng)]

    mojibake = []
    for label in rng.choices(list(MISREADINGS), (4, 3, 1, 1, 1), k=EXAMPLES_IN_CLASS):
        written, read = rng.choice(MISREADINGS[label])
        mojibake.append(rng.choice(classes[label]).encode(written, "ignore").decode(read, "ignore"))
    # GBK that lost a byte is read one byte out of step, and a replacement character saved as GBK is 锟斤拷.
    for text in rng.sample(classes["zh-Hans"], EXAMPLES_IN_CLASS // 20):
        raw = text.encode("gbk", "ignore")
        mojibake += [raw[1:].decode("gbk", "ignore"), raw.decode("utf-8", "replace").encode().decode("gbk", "ignore")]
    return classes | {"mojibake": mojibake}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prose", nargs="+")
    parser.add_argument("--translations", type=Path, required=True)
    arguments = parser.parse_args()
    rng = random.Random(0)
    classes = examples(arguments.prose, arguments.translations, rng)
    lines = [f"__label__{label} {e}\n" for label, texts in classes.items() for e in excerpts(texts) if len(e) >= 8]
    rng.shuffle(lines)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.writelines(lines)
        file.flush()
        # Characters and pairs only. No "word" is frequent enough to enter the dictionary.
        # On one thread fastText initialises only a tenth of its matrix. One this large gets zeroed pages from the
        # system; a smaller one gets used memory, and training ends in NaN.
        shape = {"dim": 16, "minn": 1, "maxn": 2, "bucket": 1_000_000, "minCount": 10_000}
        model = fasttext.train_supervised(file.name, **shape, epoch=10, lr=0.5, thread=1, seed=0, verbose=0)
        model.quantize(file.name, cutoff=30_000, retrain=True, qnorm=True, dsub=4, thread=1, verbose=0)
    model.save_model(str(TARGET))
    print(f"{TARGET}: {TARGET.stat().st_size:,} bytes, from {len(lines):,} examples")


if __name__ == "__main__":
    main()
