import random
import shutil
import subprocess
import sys

import numpy as np
import pytest

from pipeline.errors import UsageError
from pipeline.perplexity import genre, ngram
from pipeline.perplexity.arpa import Arpa
from pipeline.perplexity.kneser_ney import write_arpa
from pipeline.perplexity.sampling import Calibration, keep_chance, percentiles
from pipeline.settings.sections import Perplexity
from pipeline.text import views
from pipeline.text.chars import Chars


def folded(texts):
    return Chars.of(texts, views.folded())


def read_arpa(path):
    rows = (line.split("\t") for line in path.read_text().split("\n") if "\t" in line)
    return {row[1]: (float(row[0]), float(row[2]) if len(row) > 2 else 0) for row in rows}


@pytest.fixture
def kenlm():
    return pytest.importorskip("kenlm", reason="needs `bash infra/kenlm.sh .venv/bin/python`")


@pytest.mark.parametrize(("count", "order"), [(100, 2), (100, 4), (1, 5), (30, 6)])
@pytest.mark.usefixtures("kenlm")
def test_scores_equal_kenlms(tmp_path, articles, count, order):
    write_arpa(folded(articles[:count]), order, tmp_path / "model")
    texts = folded([*articles[:5], *articles[200:220], "", "的", "𠮷𠮷的龘发展", "<s>", '"中国\\'])
    theirs = ngram.Binary(tmp_path / "model").scores(texts)
    assert Arpa.read(tmp_path / "model").scores(texts) == pytest.approx(theirs, rel=1e-5)


# As other toolkits write them: a blank line first, back-offs left out, a word of two characters, <unk> in an n-gram,
# and a trigram whose last two words were pruned.
FOREIGN = """
\\data\\
ngram 1=7
ngram 2=4
ngram 3=1

\\1-grams:
-2\t<unk>\t-0.1
-99\t<s>\t-0.2
-1\t</s>
-0.5\t中\t-0.3
-0.7\t国\t-0.25
-0.9\t人
-0.1\t中国\t-0.5

\\2-grams:
-0.3\t<s> 中\t-0.15
-0.2\t中 国\t-0.35
-0.4\t<unk> 人
-0.6\t人 中

\\3-grams:
-0.05\t中 国 人

\\end\\
"""
WITHOUT_UNKNOWN = FOREIGN.replace("<unk>", "龘")


@pytest.mark.parametrize("text", [FOREIGN, FOREIGN.replace("\n", "\r\n"), WITHOUT_UNKNOWN])
@pytest.mark.usefixtures("kenlm")
def test_another_toolkits_model_scores_as_in_kenlm(tmp_path, text):
    (tmp_path / "model").write_text(text)
    texts = folded(["".join(random.Random(seed).choices("中国人鱼", k=seed % 9)) for seed in range(300)])
    theirs = ngram.Binary(tmp_path / "model").scores(texts)
    assert Arpa.read(tmp_path / "model").scores(texts) == pytest.approx(theirs, rel=1e-5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (FOREIGN[:-40], "fewer n-grams"),
        (FOREIGN.replace("1=7", "1=1"), "fewer n-grams"),
        (FOREIGN.replace("1=7", f"1={10**12}"), "header"),
        (FOREIGN.replace("-0.7", "seven"), "seven"),
        ("", "header"),
    ],
)
def test_a_damaged_model_is_refused(tmp_path, text, cause):
    (tmp_path / "model").write_text(text)
    with pytest.raises(ValueError, match=cause):
        ngram.load(tmp_path / "model")


def test_a_binary_model_without_kenlm_names_the_install(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "kenlm", None)
    (tmp_path / "model").write_bytes(b"mmap lm http://kheafield.com/code format version 5\n")
    with pytest.raises(UsageError, match=r"infra/kenlm\.sh"):
        ngram.load(tmp_path / "model")


@pytest.mark.skipif(not shutil.which("build_binary"), reason="needs KenLM's build_binary on the PATH")
@pytest.mark.usefixtures("kenlm")
def test_a_binary_model_scores_as_its_arpa(tmp_path, articles):
    write_arpa(folded(articles[:100]), 4, tmp_path / "model")
    subprocess.run(["build_binary", tmp_path / "model", tmp_path / "binary"], check=True, capture_output=True)
    plain, binary = (ngram.losses(folded(articles[100:110]), tmp_path / name) for name in ("model", "binary"))
    assert binary == pytest.approx(plain, rel=1e-5)


@pytest.mark.parametrize(("count", "order"), [(100, 2), (100, 4), (1, 5)])
def test_probabilities_sum_to_one_in_any_context(tmp_path, articles, count, order):
    write_arpa(folded(articles[:count]), order, path := tmp_path / "model")
    path.write_text(path.read_text().replace("</s>", "𠮷"))  # so that a text can hold it
    words = [gram.replace("<unk>", "𠀀") for gram in read_arpa(path) if " " not in gram and gram != "<s>"]
    for context in ("", "中国人民", "的发展", "鱼鱼鱼", articles[0][:3]):
        before, *after = ngram.losses(folded([context + word for word in ("", *words)]), path)
        assert np.exp(before - after).sum() == pytest.approx(1, abs=1e-4)


@pytest.mark.skipif(not shutil.which("lmplz"), reason="needs KenLM's lmplz on the PATH")
@pytest.mark.parametrize("order", [3, 4, 5])
def test_the_estimate_equals_lmplz(tmp_path, articles, order):
    texts = folded(articles[:600])
    write_arpa(texts, order, tmp_path / "ours")
    lines = "".join(" ".join(text) + "\n" for text in texts.strings()).encode()
    command = ["lmplz", "-o", str(order), "-S", "200M", "-T", tmp_path, "--arpa", tmp_path / "theirs"]
    subprocess.run([*command, "--prune", "0", "0", "1"], input=lines, check=True, capture_output=True)
    ours, theirs = read_arpa(tmp_path / "ours"), read_arpa(tmp_path / "theirs")
    assert ours.keys() == theirs.keys()
    assert np.abs(np.array(list(ours.values())) - np.array([theirs[gram] for gram in ours])).max() < 1e-3


def test_shuffled_text_is_far_more_perplexing(tmp_path, articles):
    write_arpa(folded(articles[20:400]), 4, tmp_path / "model")
    shuffled = ["".join(random.Random(0).sample(text, len(text))) for text in articles[:20]]
    real, fake = (ngram.losses(folded(texts), tmp_path / "model") for texts in (articles[:20], shuffled))
    assert (fake > 1.15 * real).all()


def test_the_hardest_source_sets_where_thinning_starts():
    perplexity = np.concatenate([np.linspace(20, 40, 5000), np.linspace(100, 200, 50), [9000]])
    normal = percentiles(perplexity, np.array(["news"] * 5000 + ["wiki"] * 50 + ["stray"]))
    assert normal[99] == 199
    chances = keep_chance(np.array([10, 199, 199 * 1.2, 199 * 1.44]), normal, Perplexity())
    assert chances == pytest.approx([1, 1, 0.5, 0.25])
    literal = Perplexity(curve="buckets")
    assert keep_chance(np.array([normal[30], normal[31], normal[61]]), normal, literal).tolist() == [1, 0.6, 0.1]


@pytest.mark.parametrize("curve", ["halving", "buckets"])
def test_the_cascade_drops_what_the_gpt_would_and_asks_it_little(curve):
    rng = np.random.default_rng(0)
    kenlm = np.exp(rng.normal(4.3, 0.5, 20_000))
    gpt = kenlm**0.9 * np.exp(rng.normal(0, 0.2, len(kenlm)))
    scores = {"kenlm_perplexity": kenlm, "gpt_perplexity": gpt, "genre_allowance": np.ones(len(kenlm))}
    calibration, drawn = Calibration.fit(scores, np.zeros(len(kenlm))), rng.random(len(kenlm))
    assert (calibration.say, calibration.slope, calibration.deviation) == pytest.approx((1, 0.9, 0.2), abs=0.02)
    assert Calibration.fit(scores | {"gpt_perplexity": 3 * gpt}, np.zeros(len(kenlm))).say == 0.5
    some, every = (calibration.judge(scores, drawn, Perplexity(cascade=on, curve=curve)) for on in (True, False))
    ours, theirs = drawn >= some["keep_chance"], drawn >= every["keep_chance"]
    assert not (ours & ~theirs).any()
    assert ours.sum() >= 0.9 * theirs.sum() > 0
    assert not np.isnan(every["gpt_perplexity"]).any()
    assert (~np.isnan(some["gpt_perplexity"])).mean() < (0.1 if curve == "halving" else 0.8)


CLASSICAL = "学而时习之，不亦说乎？有朋自远方来，不亦乐乎？人不知而不愠，不亦君子乎？吾日三省吾身：为人谋而不忠乎？"
VERSE = "春江潮水连海平，海上明月共潮生。滟滟随波千万里，何处春江无月明。江流宛转绕芳甸，月照花林皆似霰。"
TALK = "我昨天就去了，人太多啦，你还是别来了吧。她说很好吃，我怎么就没觉得呢？哈哈，下次你请我啊。"


def test_genre_earns_an_allowance_and_damage_does_not(tmp_path, articles):
    genre.Norms.fit(folded(articles[100:600])).save(tmp_path)
    allowance, rng = genre.load(tmp_path).allowance, random.Random(0)
    assert (allowance(folded([CLASSICAL, VERSE, TALK])) > [10, 10, 3]).all()
    clean = allowance(folded(articles[:100]))
    assert np.median(clean) < 1.2
    assert allowance(folded(["".join(rng.sample(t, len(t))) for t in articles[:100]])) == pytest.approx(clean)
    strays = ["".join(c + chr(rng.randrange(0x9A00, 0x9A60)) * (rng.random() < 0.2) for c in t) for t in articles[:100]]
    assert np.median(allowance(folded(strays))) < 1.2
    assert allowance(folded(["", "abc"])).tolist() == [1, 1]
