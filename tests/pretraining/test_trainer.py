import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
import torch
import transformers

from pipeline.errors import WenmaiError
from pipeline.settings.sections import Slurm
from tests.pretraining.conftest import layout_for
from training.export import export, read_weights
from training.launch import environment, train
from training.layout import count_gpus
from training.run import Run

# Attention's backward pass on a GPU adds in no fixed order.
SAME = 1e-3 if count_gpus(Slurm()) else 0


@pytest.fixture(scope="module")
def probe(trained, tmp_path_factory):
    @cache
    def results(objective):
        scratch = tmp_path_factory.mktemp("probe")
        command = [sys.executable, "-m", "tests.pretraining.probe", trained[objective].folder, scratch]
        subprocess.run(
            command, cwd=Path(__file__).parents[2], env=environment(1) | {"RANK": "0", "LOCAL_RANK": "0"}, check=True
        )
        return torch.load(scratch / "results.pt", map_location="cpu")

    return results


def losses(run):
    return [line[name] for line in run.metrics() for name in ("loss", "eval_loss") if name in line]


def interrupted_copy(run, step):
    """The run as a kill after the checkpoint of `step` would leave it."""
    copy = Run(Path(shutil.copytree(run.folder, run.folder.with_name(f"{run.folder.name}-{os.urandom(4).hex()}"))))
    for later in copy.saved_steps():
        if later > step:
            shutil.rmtree(copy.checkpoint(later))
    assert copy.step() == step
    return copy


@pytest.mark.parametrize("objective", ["span_corruption", "causal"])
def test_the_export_gives_megatrons_logits(trained, probe, objective):
    run, results = trained[objective], probe(objective)
    assert run.metrics()[-1]["eval_loss"] < run.metrics()[0]["eval_loss"] - 0.5
    export(run)
    if objective == "causal":
        model = transformers.AutoModelForCausalLM.from_pretrained(run.folder / "hf")
        logits = model(results["decoder"].T).logits
    else:
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(run.folder / "hf")
        logits = model(results["encoder"].T, decoder_input_ids=results["decoder"].T).logits
    assert results["logits"].std() > 0.1
    assert (logits.transpose(0, 1) - results["logits"]).abs().max() < 2e-5


def test_stacking_copies_layers_and_keeps_the_rest(trained, probe):
    run, grown = trained["span_corruption"], probe("span_corruption")["grown"]
    shallow = read_weights(run.checkpoint(20))
    assert len(grown) > len(shallow)
    for name, weight in grown.items():
        assert torch.equal(weight, shallow[name.replace(".1.", ".0.").replace(".2.", ".0.")]), name
    assert len({weight.data_ptr() for weight in grown.values()}) == len(grown)


def test_the_last_checkpoints_and_each_stages_final_one_are_kept(trained):
    assert trained["span_corruption"].saved_steps() == [20, 40, 50, 60]


@pytest.mark.parametrize("step", [20, 50], ids=["between stages", "in mid-stage"])
def test_a_resumed_run_equals_an_unbroken_one(trained, step):
    unbroken = trained["span_corruption"]
    resumed = interrupted_copy(unbroken, step)
    train(resumed, layout_for(resumed), 3, Slurm())
    assert losses(resumed) == pytest.approx(losses(unbroken), abs=SAME)
    assert [line["tokens"] for line in resumed.metrics()] == [line["tokens"] for line in unbroken.metrics()]


def test_bf16_follows_fp32_and_resumes(trained, new_run):
    run = new_run()
    train(run, layout_for(run, precision="bf16", checkpoint_minutes=0), 3, Slurm())
    assert losses(run) == pytest.approx(losses(trained["span_corruption"]), abs=0.1)
    resumed = interrupted_copy(run, 50)
    train(resumed, layout_for(resumed, precision="bf16"), 3, Slurm())
    assert losses(resumed) == pytest.approx(losses(run), abs=10 * SAME)


def test_a_loss_that_is_not_finite_stops_the_run(new_run):
    run = new_run(learning_rate=1e30)
    with pytest.raises(WenmaiError, match="not finite"):
        train(run, layout_for(run), 1, Slurm())
    assert run.saved_steps() == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("objective", "tensor", "pipeline", "data"),
    [
        ("span_corruption", 2, 1, 1),
        ("span_corruption", 1, 2, 1),
        ("span_corruption", 1, 1, 2),
        ("span_corruption", 2, 2, 1),
        ("causal", 2, 2, 1),
    ],
)
def test_each_layout_gives_the_loss_of_one_process(trained, new_run, monkeypatch, objective, tensor, pipeline, data):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    run = new_run(objective)
    layout = layout_for(run, 0, tensor_parallel=tensor, pipeline_parallel=pipeline, data_parallel=data)
    train(run, layout, len(run.plan().recipe.schedule.stages), Slurm())
    assert losses(run) == pytest.approx(losses(trained[objective]), abs=max(SAME, 1e-4))


@pytest.mark.slow
def test_a_checkpoint_resumes_under_another_layout(trained, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    resumed = interrupted_copy(trained["span_corruption"], 50)
    train(resumed, layout_for(resumed, 0, tensor_parallel=2, pipeline_parallel=2), 3, Slurm())
    assert losses(resumed) == pytest.approx(losses(trained["span_corruption"]), abs=max(SAME, 1e-4))
