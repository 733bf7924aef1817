import random
import shutil
import subprocess

import kenlm
import numpy as np
import pytest
import torch
import transformers

from pipeline.perplexity import gpt, ngram
from pipeline.perplexity.kneser_ney import write_arpa
from pipeline.perplexity.sampling import keep_chance, percentiles
from pipeline.settings.sections import Perplexity
from pipeline.text import views
from pipeline.text.chars import Chars
from tests.command import manifest


def folded(texts):
    return Chars.of(texts, views.folded())


def read_arpa(path):
    rows = (line.split("\t") for line in path.read_text().split("\n") if "\t" in line)
    return {row[1]: (float(row[0]), float(row[2]) if len(row) > 2 else 0) for row in rows}


@pytest.mark.parametrize(("count", "order"), [(100, 2), (100, 4), (1, 5)])
def test_probabilities_sum_to_one_in_any_context(tmp_path, articles, count, order):
    write_arpa(folded(articles[:count]), order, tmp_path / "model")
    model = ngram.load(tmp_path / "model")
    words = [gram for gram in read_arpa(tmp_path / "model") if " " not in gram and gram != "<s>"]
    for context in ("", "中国人民", "的发展", "鱼鱼鱼", articles[0][:3]):
        state, after = kenlm.State(), kenlm.State()
        model.BeginSentenceWrite(state)
        for word in context:
            model.BaseScore(state, word, after)
            state, after = after, state
        assert sum(10 ** model.BaseScore(state, word, after) for word in words) == pytest.approx(1, abs=1e-4)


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
    real, fake = (ngram.perplexity(folded(texts), tmp_path / "model") for texts in (articles[:20], shuffled))
    assert (fake > 2 * real).all()


def test_batched_windows_equal_transformers_on_one_text(demo, articles):
    folder = demo / "models" / manifest(demo, 1)["models"]["gpt"] / "hf"
    short = "今天的会议讨论了𠮷野家"  # 𠮷 takes four tokens, and counts as one character
    scores = gpt.perplexity(folded([articles[0], short, articles[1][:100]]), folder, 4)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = torch.tensor([[tokenizer.eos_token_id, *tokenizer(short, add_special_tokens=False).input_ids]])
    loss = transformers.AutoModelForCausalLM.from_pretrained(folder)(ids, labels=ids).loss.item()
    assert scores[1] == pytest.approx(np.exp(loss * (ids.shape[1] - 1) / len(short)), rel=1e-3)


def test_the_hardest_source_sets_where_thinning_starts():
    perplexity = np.concatenate([np.linspace(20, 40, 5000), np.linspace(100, 200, 50), [9000]])
    normal = percentiles(perplexity, np.array(["news"] * 5000 + ["wiki"] * 50 + ["stray"]))
    assert normal[99] == 199
    chances = keep_chance(np.array([10, 199, 199 * 1.2, 199 * 1.44]), normal, Perplexity())
    assert chances == pytest.approx([1, 1, 0.5, 0.25])
