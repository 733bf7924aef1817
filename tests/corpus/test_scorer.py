"""The GPT that scores perplexity: the fitted one, and any that the user names."""

import shutil

import numpy as np
import pytest
import torch
import transformers

from pipeline.errors import UsageError
from pipeline.perplexity import gpt, pretrained
from tests.command import corpus, manifest, wenmai


@pytest.fixture(scope="module")
def fitted(demo):
    return demo / "models" / manifest(demo, 1)["models"]["gpt"] / "hf"


def saved(folder, model, tokenizer_from):
    model.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(tokenizer_from).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def other(fitted, tmp_path_factory):
    """Another architecture, with learned positions and a short context."""
    torch.manual_seed(0)
    size = transformers.AutoConfig.from_pretrained(fitted).vocab_size
    config = transformers.GPT2Config(vocab_size=size, n_positions=32, n_embd=16, n_layer=1, n_head=2)
    return saved(tmp_path_factory.mktemp("scorer") / "我的 模型", transformers.GPT2LMHeadModel(config), fitted)


def loss_by_transformers(folder, text):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = torch.tensor([[tokenizer.eos_token_id, *tokenizer(text, add_special_tokens=False).input_ids]])
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return model(ids, labels=ids).loss.item() * (ids.shape[1] - 1)


@pytest.mark.parametrize("which", ["fitted", "other"])
def test_batched_losses_equal_transformers_on_one_text(request, which, articles):
    folder = request.getfixturevalue(which)
    texts = ["今天的会议讨论了𠮷野家", "好", articles[0][:15].strip()]
    expected = [loss_by_transformers(folder, text) for text in texts]
    assert gpt.load(folder, "fp32").losses([*texts, ""]) == pytest.approx([*expected, 0], rel=1e-3)
    assert gpt.load(folder, "bf16").model.dtype == torch.bfloat16
    assert gpt.load(folder, "bf16").losses(texts) == pytest.approx(expected, rel=0.02)


def test_a_window_past_the_context_is_read_in_stretches(other):
    first, second = "今天的会议" * 6 + "讨论", "国家的发展"
    whole, *parts = gpt.load(other).losses([first + second, first, second])
    assert whole == pytest.approx(sum(parts), rel=0.01)


def test_a_special_token_in_crawled_text_stays_text(other):
    spelled, one = gpt.load(other).losses(["</s>", "中"])
    assert spelled > 3 * one


def test_the_cascade_keeps_what_the_gpt_alone_keeps_and_leaves_no_trace(workspace):
    before = wenmai("docs", workspace, "--all").records
    scored = [record["scores"] for record in before if "perplexity" in record["scores"]]
    spared = sum("gpt_perplexity" not in scores for scores in scored)
    assert 0.6 * len(scored) < spared < len(scored)
    assert f"perplexity: scored {spared} documents" in corpus(workspace, "--set", "perplexity.cascade=false").err
    after = wenmai("docs", workspace, "--all").records
    assert sum("gpt_perplexity" in record["scores"] for record in after) == len(scored)
    ours, theirs = ({r["id"] for r in records if r["reason"] == "perplexity"} for records in (before, after))
    assert ours <= theirs
    assert len(ours) >= 0.9 * len(theirs) > 0
    corpus(workspace, "--set", "perplexity.cascade=true")
    assert wenmai("docs", workspace, "--all").records == before
    assert manifest(workspace, 3)["files"] == manifest(workspace, 1)["files"] != manifest(workspace, 2)["files"]


def test_a_named_scorer_is_stored_and_reported_per_character(workspace, other, tmp_path):
    folder = shutil.copytree(other, tmp_path / "mine")
    corpus(workspace, "--until", "perplexity", "--set", f"gpt.model={folder}")
    shutil.rmtree(folder)
    corpus(workspace, "--until", "perplexity", "--set", "perplexity.cascade=false")
    scores = [record["scores"]["gpt_perplexity"] for record in wenmai("docs", workspace).records]
    # Untrained, it is uniform over its tokens, and nearly every character is one token.
    assert np.median(scores) == pytest.approx(transformers.AutoConfig.from_pretrained(other).vocab_size, rel=0.3)


def test_a_model_that_cannot_score_is_refused(demo, fitted, other, tmp_path):
    shape = {"vocab_size": 50, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    bert = transformers.BertForMaskedLM(transformers.BertConfig(**shape, initializer_range=1.0))
    with pytest.raises(UsageError, match="sees later tokens"):
        pretrained.store(str(saved(tmp_path / "bert", bert, fitted)), tmp_path / "out")
    bare = shutil.copytree(other, tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer*"))
    with pytest.raises(UsageError, match=r"gpt\.model"):
        pretrained.store(str(bare), tmp_path / "out")
    for folder, words in {demo / "runs/t5-demo/hf": "no causal language model", tmp_path / "no": "no folder"}.items():
        result = wenmai("corpus", "--out", demo, "--set", f"gpt.model={folder}")
        assert (result.status, words in result.err) == (2, True)


@pytest.mark.slow
def test_a_scorer_from_the_hub(tmp_path):
    name, text = "distilbert/distilgpt2", "今天的会议讨论了春耕。"
    try:
        pretrained.identity(name)
    except UsageError:
        pytest.skip("needs the Hugging Face hub")
    pretrained.store(name, tmp_path)
    assert gpt.load(tmp_path, "fp32").losses([text]) == pytest.approx([loss_by_transformers(name, text)], rel=1e-3)
