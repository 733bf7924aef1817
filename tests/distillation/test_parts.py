"""The properties that each method stands on, on a BERT with random weights."""

import os
import subprocess
import sys
from functools import partial
from itertools import pairwise

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
import transformers

from pipeline.errors import UsageError
from training.distillation import mending, pruning
from training.distillation.lesson import Aim, Lesson
from training.distillation.losses import compared, cross_maps, soft_loss, virtual_loss
from training.distillation.methods.autodisc import SHARES, chosen
from training.distillation.onnx_files import write_onnx
from training.distillation.slim import configured, cut, filled, for_transformers, size_of, size_with, slim_of
from training.export.shipped.modeling_slim_bert import completed
from training.finetuning.models import set_kind

SHAPE = {"hidden_size": 64, "num_attention_heads": 8, "intermediate_size": 256, "num_hidden_layers": 6}


def pairs(padding=0):
    ids = torch.randint(1, 50, (3, 12), generator=torch.Generator().manual_seed(0))
    real = torch.arange(12) < torch.tensor([[12], [9], [5]])
    types = (torch.arange(12) >= torch.tensor([[4], [6], [2]])) & real
    given = {"input_ids": ids * real, "attention_mask": real.long(), "token_type_ids": types.long()}
    return {name: F.pad(tensor, (0, padding)) for name, tensor in given.items()}


@pytest.fixture(scope="module")
def bert():
    torch.manual_seed(0)
    config = transformers.ErnieConfig(
        vocab_size=50, num_labels=3, initializer_range=0.2, use_task_id=True, attn_implementation="eager", **SHAPE
    )
    return transformers.ErnieForSequenceClassification(config).eval()


@pytest.fixture(scope="module")
def teacher(bert):
    return slim_of(bert)


@pytest.fixture(scope="module")
def ranked(teacher):
    return pruning.ranked(teacher, [pairs() | {"labels": torch.tensor([0, 1, 2])}])


def gated(bert, gates, about_mean=False, **inputs):
    """transformers' own model, with a gate for each sequence on each head and neuron."""

    def scaled(gate, _, given):
        centre = given[0][inputs["attention_mask"].bool()].mean(0).detach() * about_mean
        return centre + (given[0] - centre) * gate.repeat_interleave(len(centre) // gate.size(-1), -1)

    readers = [(layer.attention.output.dense, layer.output.dense) for layer in bert.ernie.encoder.layer]
    hooks = [
        reader.register_forward_pre_hook(partial(scaled, gate))
        for both, own in zip(readers, gates, strict=True)
        for reader, gate in zip(both, own, strict=True)
    ]
    output = bert(**inputs)
    for hook in hooks:
        hook.remove()
    return output


def test_the_slim_form_ranking_and_the_plain_form_keep_the_logits(bert, teacher, ranked):
    for model in (teacher, ranked, for_transformers(ranked).eval()):
        torch.testing.assert_close(model(**pairs()).logits, bert(**pairs()).logits, atol=1e-4, rtol=0)
    assert type(for_transformers(ranked)) is transformers.BertForSequenceClassification


def test_importance_is_the_gradient_at_a_gate_and_a_sliced_model_equals_the_masked_one(bert, teacher, ranked):
    labelled = pairs() | {"labels": torch.tensor([0, 1, 2])}
    gates = [[torch.ones(3, 1, count, requires_grad=True) for count in (8, 256)] for _ in range(6)]
    gated(bert, gates, about_mean=True, **labelled).loss.backward()
    whole = sum(gate.grad.abs().sum(-1, keepdim=True) for own in gates for gate in own)
    scores = [tuple((gate.grad.abs() / whole).sum((0, 1)) for gate in own) for own in gates]
    torch.testing.assert_close(pruning.importance(teacher, [labelled]), scores, atol=1e-6, rtol=1e-3)

    widths = pruning.widths_within(ranked, size_of(teacher) // 20)
    assert min(heads for heads, _ in widths) == 0
    masks = [
        [(s.argsort(descending=True).argsort() < n).float() for s, n in zip(*own, strict=True)]
        for own in zip(scores, widths, strict=True)
    ]
    small = pruning.sliced(ranked, widths)
    torch.testing.assert_close(small(**pairs()).logits, gated(bert, masks, **pairs()).logits, atol=1e-4, rtol=0)
    torch.testing.assert_close(small.bert(**pairs())[0], ranked.bert.states(*completed(**pairs()), widths)[-1])


def test_mending_lets_a_neuron_stand_in_for_its_twin_and_brings_a_pruned_model_nearer_on_other_text(teacher, ranked):
    def texts(seed):
        ids = torch.randint(1, 50, (200, 12), generator=torch.Generator().manual_seed(seed))
        return {"input_ids": ids, "attention_mask": (ids > 3).long(), "labels": ids[:, 0] % 3}

    def error(model, whole):
        return (model.bert(**texts(1))[0] - whole.bert(**texts(1))[0]).square().mean()

    twins = filled(configured(teacher.config, [[8, 64]] * 2), teacher.state_dict())
    for layer in twins.bert.encoder["layer"]:
        for weight in layer.intermediate.state_dict().values():
            weight[32:] = weight[:32]
    halved = pruning.sliced(twins, [[8, 32]] * 2)
    assert error(halved, twins) > 0.3
    mending.mend(halved, [texts(0)], mending.sums_of(twins, [texts(0)]))
    assert error(halved, twins) < 0.003

    cut_only = pruning.sliced(ranked, pruning.widths_within(ranked, size := size_of(ranked) // 4))
    mended = pruning.pruned(ranked, size, [texts(0)])
    assert size_of(mended) <= size
    assert error(mended, ranked) < 0.7 * error(cut_only, ranked)


def test_candidates_are_nested_and_just_fit_their_sizes(ranked):
    sizes = [int(share * size_of(ranked)) for share in SHARES]
    widths = [pruning.widths_within(ranked, size) for size in sizes]
    assert all((np.array(larger) >= smaller).all() for larger, smaller in pairwise(widths))
    assert all(
        0.8 * size < size_of(pruning.sliced(ranked, own)) <= size for own, size in zip(widths, sizes, strict=True)
    )
    with pytest.raises(UsageError, match="would leave no head"):
        pruning.widths_within(ranked, 1000)


def test_the_sandwich_always_has_both_ends_and_the_trade_off_rewards_smallness(ranked):
    lesson = Lesson(ranked, Aim(nested=tuple(range(7)), sampled=2))
    drawn = [lesson._sandwich() for _ in range(40)]
    assert all(own[:2] == [0, 6] and len(set(own)) == 4 for own in drawn)
    assert {one for own in drawn for one in own} == set(range(7))
    scores = {0.5: 0.80, 0.3: 0.77, 0.15: 0.70}
    assert [chosen(scores, tradeoff) for tradeoff in (0, 0.2, 1)] == [0.5, 0.3, 0.15]


@pytest.mark.parametrize(
    ("share", "layers", "width"), [(1, 6, 64), (0.5, 3, 64), (0.25, 2, 64), (0.1, 1, 64), (0.02, 2, 16)]
)
def test_a_cut_student_fills_its_size(teacher, share, layers, width):
    student = cut(teacher, size := int(share * size_of(teacher)))
    assert (len(student.config.widths), student.config.hidden_size) == (layers, width)
    assert 0.9 * size < size_of(student) == size_with(student.config) <= size
    if share == 1:
        torch.testing.assert_close(student(**pairs()).logits, teacher(**pairs()).logits, atol=1e-4, rtol=0)


def test_one_teacher_reduces_to_ordinary_distillation():
    own, first, second = torch.randn(3, 5, 4, generator=torch.Generator().manual_seed(0))
    ordinary = [
        4 * F.kl_div((own / 2).log_softmax(1), (one / 2).softmax(1), reduction="batchmean") for one in (first, second)
    ]
    torch.testing.assert_close(soft_loss(own, first[:, None], 2), ordinary[0])
    torch.testing.assert_close(soft_loss(own, torch.stack([first, second], 1), 2), sum(ordinary) / 2)


def test_the_teachers_maps_are_its_attention_across_normalised_alone_and_the_loss_is_the_formula(bert, teacher):
    ids, real, types = completed(**pairs())
    maps = cross_maps(teacher, teacher.bert.states(ids, real, types), real, types, 2, 8)
    attention = bert(**pairs(), output_attentions=True).attentions
    for place, layer in enumerate((2, 5)):
        block = attention[layer][0, :, :4, 4:]
        torch.testing.assert_close(maps[0, place, :, :4, 4:], block / block.sum(-1, keepdim=True), atol=1e-3, rtol=0)
    assert not maps[0, ..., :4, :4].any()
    expected = (maps[0, ..., :4, 4:].norm(dim=(-2, -1)) / 4 + maps[0, ..., 4:, :4].norm(dim=(-2, -1)) / 8).mean() / 2
    torch.testing.assert_close(virtual_loss(0 * maps[:1], maps[:1], real[:1], types[:1]), expected)


@pytest.mark.parametrize("interaction", [False, True])
def test_padding_never_changes_the_loss_and_a_dual_encoders_texts_never_meet(teacher, interaction):
    student = cut(teacher, size_of(teacher), dual=True, interaction=interaction)
    assert size_of(student) == size_with(student.config)
    lesson, losses = Lesson(student, Aim(gold=1, soft=1, states=1, maps=1)), []
    for padding in (0, 5):
        ids, real, types = completed(**pairs(padding))
        states = teacher.bert.states(ids, real, types)
        said = {
            "states": compared(states),
            "maps": cross_maps(teacher, states, real, types, 6, 8),
            "soft": torch.eye(3)[:, None],
        }
        losses.append(lesson(labels=torch.arange(3), **said, **pairs(padding))["loss"])
    torch.testing.assert_close(*losses)
    other = pairs() | {"input_ids": pairs()["input_ids"].index_fill(1, torch.tensor(1), 49)}
    same = (student.bert(**pairs())[0] == student.bert(**other)[0]).all(-1)[0]
    assert same.tolist() == [False] * 4 + [True] * 8


@pytest.mark.parametrize(
    ("kind", "head"),
    [("tagging", transformers.BertForTokenClassification), ("answering", transformers.BertForQuestionAnswering)],
)
def test_a_tagger_or_a_reader_keeps_its_logits_as_a_slim_bert_and_padding_never_changes_its_loss(kind, head):
    torch.manual_seed(0)
    bert = head(transformers.BertConfig(vocab_size=50, initializer_range=0.2, **SHAPE)).eval()
    set_kind(bert.config, kind)
    slim, losses, real = slim_of(bert), [], pairs()["attention_mask"].bool()
    assert size_of(slim) == size_with(slim.config) == size_of(bert)
    for model in (slim, for_transformers(slim).eval()):
        ours, theirs = (torch.stack(one(**pairs()).to_tuple())[:, real] for one in (model, bert))
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    for given in (pairs(), pairs(5)):
        gold = {"labels": given["token_type_ids"].where(given["attention_mask"] > 0, -100)}
        if kind == "answering":
            gold = {"start_positions": torch.tensor([1, 2, 3]), "end_positions": torch.tensor([4, 2, 4])}
        soft = torch.stack([given["input_ids"] % 3, given["input_ids"] % 5], -1)[:, None]
        losses.append(Lesson(slim, Aim(gold=1, soft=1))(soft=soft, **given, **gold)["loss"])
    torch.testing.assert_close(*losses)


def test_the_error_of_int8_is_at_most_half_a_step_for_each_output(teacher, tmp_path):
    torch.manual_seed(0)
    write_onnx(filled(configured(teacher.config, [[2, 96]]), {}), tmp_path)
    exact, rounded = (
        {one.name: onnx.numpy_helper.to_array(one) for one in onnx.load(tmp_path / name).graph.initializer}
        for name in ("model.onnx", "model-int8.onnx")
    )
    names = [name for name in exact if name.startswith("onnx::MatMul")]
    assert len(names) == 6
    for name in names:
        steps, scale = rounded[f"{name}_quantized"], rounded[f"{name}_scale"]
        assert (steps.dtype, scale.shape) == (np.int8, exact[name].shape[1:])
        assert (abs(steps * scale - exact[name]) <= scale * 0.5001).all()
    sizes = [(tmp_path / f"model{suffix}.onnx").stat().st_size for suffix in ("", "-int8", "-int4")]
    assert sizes == sorted(sizes, reverse=True)


def test_telemetry_is_off_before_the_runtime_is_imported_and_serving_needs_no_torch():
    code = """
import os, sys, types
class Spy:
    def find_spec(self, name, *_):
        if name == "onnxruntime" and os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
            raise SystemExit(3)
sys.meta_path.insert(0, Spy())
import training.distillation.ranking
raise SystemExit("torch" in sys.modules or "onnxruntime" not in sys.modules)
"""
    variables = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.run([sys.executable, "-c", code], env=variables).returncode == 0
