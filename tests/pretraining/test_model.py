"""The trainer's model against its export, which transformers runs one document at a time."""

import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
import transformers

from tests.pretraining.conftest import KINDS, layout_for, recipe_of
from training import sizing
from training.export.converting import llama, t5
from training.export.reading import read_weights
from training.export.writing import export
from training.model.deepnorm import deepnorm
from training.muon import orthogonalised
from training.order import Order


@pytest.fixture(scope="module")
def probe(trained, tmp_path_factory):
    @cache
    def seen(kind):
        run = trained(kind)
        order = Order(run=run.folder, layout=layout_for(run), last_stage=1, scratch=tmp_path_factory.mktemp("probe"))
        command = [sys.executable, "-m", "tests.pretraining.probe", order.model_dump_json()]
        variables = order.environment() | {"RANK": "0", "LOCAL_RANK": "0"}
        subprocess.run(command, cwd=Path(__file__).parents[2], env=variables, check=True)
        return torch.load(order.scratch / "seen.pt", map_location="cpu")

    return seen


@pytest.fixture(scope="module")
def exported(trained):
    @cache
    def folder(kind):
        export(trained(kind))
        return trained(kind).folder / "hf"

    return folder


def load(folder, kind):
    if kind == "gpt":
        return transformers.AutoModelForCausalLM.from_pretrained(folder)
    return transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, trust_remote_code=kind == "deepnorm")


def logits_of(model, encoder, decoder):
    return (model(encoder[None], decoder_input_ids=decoder[None]) if len(encoder) else model(decoder[None])).logits[0]


@pytest.mark.parametrize("kind", KINDS)
def test_packed_documents_have_the_logits_that_the_export_gives_each_alone(trained, probe, exported, kind):
    run, seen, model = trained(kind), probe(kind), load(exported(kind), kind)
    assert run.metrics()[-1]["eval_loss"] < run.metrics()[0]["eval_loss"] - 0.5
    assert max(map(len, seen["pieces"])) > 1
    for row, pieces in enumerate(seen["pieces"]):
        alone = torch.cat([logits_of(model, encoder, decoder) for encoder, decoder, _ in pieces])
        assert alone.std() > 0.1
        assert (alone - seen["logits"][: len(alone), row]).abs().max() < 2e-5
    recipe = run.plan().recipe
    assert model.num_parameters() == sizing.parameters(recipe, recipe.schedule.stages[-1], model.config.vocab_size)


@pytest.mark.parametrize("kind", KINDS)
def test_the_lean_backward_pass_gives_the_gradients_of_transformers(trained, probe, exported, kind):
    """An export is linear in the weights, so Megatron's gradient along a direction is that of the export's."""
    run, seen, model = trained(kind), probe(kind), load(exported(kind), kind)
    pieces = [piece for pieces in seen["pieces"] for piece in pieces]
    loss = sum(F.cross_entropy(logits_of(model, e, d), labels, reduction="sum") for e, d, labels in pieces)
    assert seen["loss"].item() == pytest.approx(loss.item(), rel=1e-5)
    loss.backward()
    gradients = seen["gradients"] | {
        "embedding.weight": seen["gradients"]["embedding.weight"][: model.config.vocab_size]
    }
    assert gradients.keys() == read_weights(run.checkpoint(60)).keys()
    nothing, generator = {name: torch.zeros_like(own) for name, own in gradients.items()}, torch.Generator()
    for name, gradient in gradients.items():
        direction = torch.randn(gradient.shape, generator=generator)
        moved = (llama if kind == "gpt" else t5)(nothing | {name: direction}, run.plan().recipe).state_dict()
        theirs = sum((weight.grad * moved[key]).sum() for key, weight in model.named_parameters())
        assert abs((gradient * direction).sum() - theirs) < 1e-3 * gradient.norm() + 1e-5, name


@pytest.mark.parametrize("kind", KINDS)
def test_an_export_generates_through_a_pipeline(exported, kind):
    task = "text-generation" if kind == "gpt" else "text2text-generation"
    pipeline = transformers.pipeline(task, exported(kind), trust_remote_code=kind != "gpt", device="cpu")
    result = pipeline("我们" if kind == "gpt" else "我们<extra_id_0>学校。", max_new_tokens=4, do_sample=False)
    text = (result[0] if kind == "gpt" else result)["generated_text"]
    assert text.startswith("我们") and len(text) > 2 if kind == "gpt" else "<extra_id_" in text
    assert (pipeline.tokenizer("我").input_ids[0] == pipeline.tokenizer.eos_token_id) == (kind == "gpt")


def test_a_deepnorm_export_cannot_be_taken_for_a_plain_t5(exported):
    """In a process of its own, because fine-tuning makes the class known to this one."""
    code = "import sys, transformers; transformers.AutoConfig.from_pretrained(sys.argv[1], trust_remote_code=False)"
    tried = subprocess.run([sys.executable, "-c", code, exported("deepnorm")], capture_output=True, text=True)
    assert (tried.returncode, "trust_remote_code=True" in tried.stderr) == (1, True)


def test_deepnorm_has_the_published_constants():
    recipe = recipe_of("deepnorm", stages=[{"encoder": 24, "decoder": 24}])
    assert deepnorm(recipe, "encoder") == pytest.approx((2.187, 0.322), abs=1e-3)
    assert deepnorm(recipe, "decoder") == pytest.approx((2.913, 0.243), abs=1e-3)


@pytest.mark.parametrize("kind", ["t5", "deepnorm"])
def test_growth_copies_layers_with_their_moments_and_keeps_the_rest(probe, kind):
    shallow, grown = probe(kind)["shallow"], probe(kind)["grown"]
    assert len(grown) > len(shallow)
    for name, tensors in grown.items():
        source = shallow[name.replace(".1.", ".0.").replace(".2.", ".0.")]
        assert all(tensor.any() and torch.equal(tensor, source[what]) for what, tensor in tensors.items()), name
    everything = [tensor for tensors in grown.values() for tensor in tensors.values()]
    assert len({tensor.data_ptr() for tensor in everything}) == len(everything)


def test_gated_growth_leaves_the_logits_as_they_were_and_copying_does_not(probe):
    gated, copied = ((probe(k)["grown logits"] - probe(k)["shallow logits"]).abs().max() for k in ("deepnorm", "t5"))
    assert gated < 1e-5 < 1e-2 < copied


def test_muon_has_the_layers_matrices_and_adam_all_else(probe):
    seen = probe("t5")
    assert seen["shallow"].keys() < seen["grown"].keys() < seen["gradients"].keys()
    for name, tensors in seen["grown"].items():
        assert ("exp_avg_sq" not in tensors) == (".linear_" in name), name


@pytest.mark.parametrize("shape", [(64, 256), (256, 64)])
def test_muon_brings_singular_values_near_to_one(shape):
    stack = torch.tensor([30, 1e-3])[:, None, None] * torch.randn(2, *shape, generator=torch.Generator())
    values = torch.linalg.svdvals(orthogonalised(stack))
    assert 0.5 < values.min() < values.max() < 1.5
