"""The trained networks against their exports, which transformers runs one example at a time."""

import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers

from pipeline.errors import UsageError, WenmaiError
from pipeline.settings.sections import Slurm, Train
from tests.encoders.conftest import LEXICON, RECIPES, TEXTS
from tests.pretraining.test_trainer import ALIKE, SAME, interrupted_copy, losses, once_logged, workers
from training.encoders import sizing
from training.encoders.data.batches import Batches
from training.encoders.starting import Earlier, Pretrained
from training.export.reading import read_weights
from training.export.writing import export
from training.launch import train
from training.layout import choose_layout, count_gpus
from training.order import Order

CLOSE = {"atol": 5e-5, "rtol": 1e-4}
OWN_OBJECTIVE = Path(__file__).parents[2] / "docs/reversal.py"


@pytest.fixture(scope="module")
def ask(new_run, tmp_path_factory):
    """`ask("train", run)` gives the run, and `ask("look", run)` what the probe sees."""
    first = new_run("bert")
    settings = Train(precision="fp32", data_parallel=1, checkpoint_minutes=0)
    layout = choose_layout(first.plan().recipe, settings, count_gpus(Slurm()))
    order = Order(run=first.folder, layout=layout, last_stage=1, scratch=tmp_path_factory.mktemp("probe"))
    command = [sys.executable, "-W", "ignore", "-m", "tests.encoders.probe", order.model_dump_json()]
    variables = order.environment() | {"RANK": "0", "LOCAL_RANK": "0", "OMP_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], env=variables, **pipes) as probe:

        def call(action, run):
            print(action, run.folder, file=probe.stdin, flush=True)
            assert probe.stdout.readline() == "done\n"
            return run if action == "train" else torch.load(order.scratch / "seen.pt", "cpu", weights_only=False)

        yield call


@pytest.fixture(scope="module")
def trained(ask, new_run):
    @cache
    def run(name):
        export(done := ask("train", new_run(name)))
        return done

    return run


@pytest.fixture(scope="module")
def seen(ask, trained):
    return cache(lambda name: ask("look", trained(name)))


def load(run, auto=transformers.AutoModelForMaskedLM, folder="hf"):
    """Only ERNIE 3.0 may bring code, and nothing may be missing."""
    own = bool(run.plan().recipe.model.towers)
    model, found = auto.from_pretrained(run.folder / folder, trust_remote_code=own, output_loading_info=True)
    assert not found["missing_keys"]
    return model.requires_grad_(False)


def inputs(example, **others):
    given = {"input_ids": example.tokens, "token_type_ids": example.parts % 2}
    given |= {name: np.full_like(example.tokens, value) for name, value in others.items()}
    return {name: torch.from_numpy(array)[None] for name, array in given.items()}


def assert_same_outputs(run, seen):
    recipe, model, body = run.plan().recipe, load(run), load(run, transformers.AutoModel)
    for number, (task, own) in enumerate(seen.items()):
        which = load(run, transformers.AutoModelForCausalLM) if task == "generation" else model
        others = {"task_type_ids": number} if recipe.model.task_embeddings else {}
        for example, logits, pooled in zip(own["examples"], own["logits"], own["pooled"], strict=True):
            torch.testing.assert_close(which(**inputs(example, **others)).logits[0], logits, **CLOSE)
            if task != "generation":
                torch.testing.assert_close(body(**inputs(example, **others)).pooler_output[0], pooled, **CLOSE)


@pytest.mark.parametrize("name", RECIPES)
def test_the_export_has_the_outputs_of_training(trained, seen, name):
    run = trained(name)
    assert run.metrics()[-1]["eval_loss"] < run.metrics()[0]["eval_loss"] - 0.05
    assert load(run).config.model_type == {"ernie2": "ernie", "ernie3": "ernie3"}.get(name, "bert")
    assert_same_outputs(run, seen(name))
    example = seen(name)["text"]["examples"][0]
    tokenizer = transformers.AutoTokenizer.from_pretrained(run.folder / "hf", trust_remote_code=False)
    cut = int(example.spans[example.parts == 0].max())
    encoded = tokenizer(example.text[:cut], example.text[cut:] if example.parts.any() else None, truncation=True)
    assert encoded["input_ids"][:40] == example.original.tolist()[:40]
    assert encoded["token_type_ids"][:40] == example.parts.tolist()[:40]


def test_short_examples_share_a_row(seen):
    assert seen("ernie1")["dialogue"]["rows"] < 16


def test_the_loss_and_its_gradients_are_transformers(trained, seen):
    own, model = seen("bert")["text"], load(trained("bert")).requires_grad_()
    total = 0
    for example in own["examples"]:
        at, labels = map(torch.from_numpy, example.labels["masking"])
        total += F.cross_entropy(model(**inputs(example)).logits[0, at], labels, reduction="sum")
    total.backward()
    assert own["losses"]["masking"] == pytest.approx(total.item(), rel=1e-5)
    for ours, theirs in {
        "understanding.priors": model.cls.predictions.bias,
        "backbone.embedding.weight": model.bert.embeddings.word_embeddings.weight,
        "backbone.encoder_layers.0.linear_fc1.weight": model.bert.encoder.layer[0].intermediate.dense.weight,
    }.items():
        torch.testing.assert_close(own["gradients"][ours][: len(theirs)], theirs.grad, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("name", ["bert", "ernie2", "ernie3"])
def test_the_arithmetic_counts_the_exports_parameters(trained, name):
    model, recipe = load(trained(name), transformers.AutoModelForPreTraining), trained(name).plan().recipe
    counted = sizing.parameters(recipe, recipe.schedule.stages[-1], model.config.vocab_size)
    assert counted == model.num_parameters() - (0 if recipe.model.towers else 2 * 33)  # the head for next sentences


@pytest.mark.parametrize("name", ["clower", "ernie2", "ernie3"])
def test_a_resumed_run_equals_an_unbroken_one(ask, trained, name):
    assert losses(ask("train", interrupted_copy(trained(name), 10))) == pytest.approx(losses(trained(name)), abs=SAME)


def test_labels_at_unmasked_positions_cannot_change_lerts_loss(ask, trained, seen, tmp_path):
    data, example = Batches(trained("lert"), trained("lert").plan().recipe, []), seen("lert")["text"]["examples"][0]
    for is_masked in (False, True):
        example.tags[example.masked == is_masked, 1:] = 1
        same = [np.array_equal(o.label(example, data.train, None), example.labels[o.name]) for o in data.tasks[0][1:]]
        assert all(same) != is_masked


def test_clowers_word_encoder_exports_and_held_out_characters_find_their_word(ask, trained, seen, new_run):
    model, own = load(trained("clower"), folder="hf-words"), seen("clower")["text"]
    for example, logits in zip(own["examples"], own["word logits"], strict=True):
        torch.testing.assert_close(model(**inputs(example.in_words)).logits[0], logits, **CLOSE)
    tokenizer = transformers.AutoTokenizer.from_pretrained(trained("clower").folder / "hf-words")
    words = Batches(trained("clower"), trained("clower").plan().recipe, []).train.vocabulary.words
    assert tokenizer("".join(words), add_special_tokens=False)["input_ids"] == list(words.values())

    characters, in_words = (load(trained("clower"), transformers.AutoModel, folder) for folder in ("hf", "hf-words"))
    first, second, ids, expected = [], [], [], 0
    for example in own["examples"]:
        one, other = characters(**inputs(example))[0][0], in_words(**inputs(example.in_words))[0][0]
        for start, (size, there, token) in zip(*example.labels["word_contrast"], strict=True):
            first.append(one[start : start + size].mean(0)), second.append(other[there]), ids.append(token)
    scores, ids = F.normalize(torch.stack(first)) @ F.normalize(torch.stack(second)).T / 0.05, torch.tensor(ids)
    assert (ids[scores.argmax(1)] == ids).float().mean() > 4 * (ids[:, None] == ids).float().mean()

    # The formula, in two groups of eight examples.
    cut = sum(len(example.labels["word_contrast"].at) for example in own["examples"][:8])
    for group in (slice(cut), slice(cut, None)):
        repeats = (ids[group, None] == ids[group]) & ~torch.eye(len(ids[group]), dtype=torch.bool)
        block = scores[group, group].masked_fill(repeats, -torch.inf)
        expected += sum(F.cross_entropy(one, torch.arange(len(one)), reduction="sum") for one in (block, block.T)) / 2
    assert own["losses"]["word_contrast"] == pytest.approx(expected.item(), rel=1e-4)


def test_each_tower_has_gradients_only_from_its_own_tasks_and_moves_only_in_them(ask, new_run, seen):
    for task, own in seen("ernie3").items():
        reached = {name.partition(".")[0] for name, gradient in own["gradients"].items() if gradient.any()} - {"heads"}
        assert reached == {"backbone", "generation" if task == "generation" else "understanding"}
    tasks = {"generation": {"objectives": ["generation"]}, "text": {"objectives": ["masking"]}}
    run = ask("train", new_run("ernie3", tasks=tasks, schedule={"steps": 20, "order": "sequential"}))
    before, after = (read_weights(run.checkpoint(step)) for step in (10, 20))
    moved = {name.partition(".")[0] for name in before if not before[name].equal(after[name])}
    assert moved == {"backbone", "understanding"}


def test_future_tokens_never_alter_earlier_logits_and_the_memory_carries_the_past(trained, seen):
    model = load(trained("ernie3"), transformers.AutoModelForCausalLM)
    ids = torch.from_numpy(max((e.tokens for e in seen("ernie3")["generation"]["examples"]), key=len))[None]
    for place in (5, 40, 48, 70):
        changed = ids.index_fill(1, torch.tensor(place), 200)
        differs = (model(ids).logits != model(changed).logits).any(-1)[0]
        assert not differs[:place].any()
        assert differs[place:].all()
    model.config.memory = 0
    assert model(ids).logits[0, 48:].equal(model(ids.index_fill(1, torch.tensor(40), 200)).logits[0, 48:])


def test_the_tower_generates_the_same_with_its_cache_and_padding_as_without(trained):
    model = load(trained("ernie3"), transformers.AutoModelForCausalLM)
    tokenizer = transformers.AutoTokenizer.from_pretrained(trained("ernie3").folder / "hf", trust_remote_code=False)
    prompts = [TEXTS["train"][1][:40], TEXTS["train"][2][:9]]  # the first passes the end of its segment
    batch = tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt")
    found = model.generate(
        **batch, max_new_tokens=12, eos_token_id=-1, output_logits=True, return_dict_in_generate=True
    )
    for row, mask in enumerate(batch["attention_mask"]):
        whole = found.sequences[row, (mask == 0).sum() : -1]
        torch.testing.assert_close(torch.stack(found.logits, 1)[row], model(whole[None]).logits[0, -12:], **CLOSE)


def test_a_shared_tower_with_transformer_xls_memory_and_stacking_export_too(ask, new_run):
    towers = {
        "layers": 1,
        "hidden": 32,
        "heads": 2,
        "feed_forward": 32,
        "memory": 8,
        "shared": True,
        "recurrence": "below",
    }
    stages = [{"encoder": 1}, {"encoder": 2}]
    export(run := ask("train", new_run("ernie3", model={"towers": towers}, schedule={"stages": stages, "steps": 10})))
    assert_same_outputs(run, ask("look", run))


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    """An ERNIE that Wenmai did not make, with a WordPiece tokenizer."""
    folder = tmp_path_factory.mktemp("elsewhere")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set("".join(LEXICON) + "，。0123456789")), "##1"]
    transformers.BertTokenizer({token: i for i, token in enumerate(tokens)}).save_pretrained(folder)
    shape = {"hidden_size": 24, "num_attention_heads": 2, "intermediate_size": 40, "num_hidden_layers": 3}
    config = transformers.ErnieConfig(
        vocab_size=len(tokens) + 3,
        max_position_embeddings=40,
        use_task_id=True,
        hidden_act="relu",
        initializer_range=0.2,
        **shape,
    )
    torch.manual_seed(0)
    transformers.ErnieForPreTraining(config).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("name", RECIPES)
def test_each_recipe_starts_from_a_transformers_model(ask, new_run, elsewhere, name):
    run = new_run(name, Pretrained(str(elsewhere)), schedule={"steps": 7})
    theirs = transformers.ErnieForPreTraining.from_pretrained(elsewhere).requires_grad_(False)
    if name != "ernie3":  # whose towers are new
        own = ask("look", run)["text"]
        for example, logits in zip(own["examples"], own["logits"], strict=True):
            expected = theirs(**inputs(example)).prediction_logits[0, :, : logits.size(1)]
            torch.testing.assert_close(logits, expected, **CLOSE)
    export(ask("train", run))
    after = read_weights(run.checkpoint(7))["backbone.encoder_layers.2.linear_fc2.weight"]
    assert 0 < (after - theirs.ernie.encoder.layer[2].output.dense.weight).abs().max() < 7 * 5e-5
    assert not run.first_weights.exists()
    if name in ("ernie2", "ernie3"):
        assert_same_outputs(run, ask("look", run))


def test_a_model_of_another_kind_is_refused(new_run, tmp_path):
    transformers.GPT2Config().save_pretrained(tmp_path)
    with pytest.raises(UsageError, match="it is a gpt2 model, and has to be a BERT or an ERNIE"):
        new_run("bert", Pretrained(str(tmp_path)))


def test_a_users_objective_is_added_to_a_finished_run(ask, new_run, trained, seen, tmp_path):
    earlier = trained("ernie2")
    mine = shutil.copy(OWN_OBJECTIVE, tmp_path)
    tasks = {"reversal": {"objectives": [{"use": mine, "share": 0.9}]}} | earlier.plan().recipe.model_dump()["tasks"]
    run = new_run("ernie2", Earlier(earlier), tasks=tasks, schedule={"steps": 40})
    Path(mine).unlink()  # the run has its own copy
    before = ask("look", run)
    assert all(before[task]["losses"] == own["losses"] for task, own in seen("ernie2").items())
    first, *_, last = (line["eval_losses"] for line in ask("train", run).metrics() if "eval_losses" in line)
    assert last["reversal/reversal"] < first["reversal/reversal"] - 0.1
    assert last["text/masking"] < first["text/masking"]


@pytest.mark.slow
@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize(
    "settings",
    [{"data_parallel": 2, "recompute": "norms"}, {"tensor_parallel": 2, "micro_batch": 8, "recompute": "layers"}],
    ids=["data", "tensor"],
)
def test_a_layout_resumes_with_the_losses_of_one_process(trained, monkeypatch, name, settings):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    run = interrupted_copy(trained(name), 10)
    train(run, choose_layout(run.plan().recipe, Train(**settings), 0), 1, Slurm())
    assert losses(run) == pytest.approx(losses(trained(name)), abs=10 * ALIKE)


@pytest.mark.slow
def test_examples_that_are_built_ahead_are_the_same_and_sigterm_to_every_process_still_saves(ask, new_run):
    run, unbroken = (new_run("ernie1", schedule={"steps": 200}) for _ in range(2))
    layout = choose_layout(run.plan().recipe, Train(builders=2, precision="fp32", data_parallel=1), count_gpus(Slurm()))
    signalled = []
    once_logged(run, 20, lambda: signalled.extend(process.terminate() for process in workers()))
    with pytest.raises(WenmaiError, match="Stopped by SIGTERM"):
        train(run, layout, 1, Slurm())
    assert len(signalled) == 3
    assert 20 <= run.step() < 200
    train(run, layout, 1, Slurm())
    assert not workers()
    assert losses(run) == pytest.approx(losses(ask("train", unbroken)), abs=100 * ALIKE)


@pytest.mark.slow
def test_both_kinds_together_start_from_the_same_weights_and_bf16_learns(trained, new_run, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    for name, settings, tolerance in (
        ("lert", Train(data_parallel=2, tensor_parallel=2), 10 * ALIKE),
        ("clower", Train(precision="bf16"), 0.5),
        ("ernie3", Train(precision="bf16"), 0.5),
    ):
        run = new_run(name)
        train(run, choose_layout(run.plan().recipe, settings, 0), 1, Slurm())
        assert run.metrics()[-1]["eval_losses"] == pytest.approx(
            trained(name).metrics()[-1]["eval_losses"], abs=tolerance
        )
