import os
import shutil
import signal
import threading
import time
from pathlib import Path

import psutil
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pipeline.errors import WenmaiError
from pipeline.settings.sections import Slurm
from tests.pretraining.conftest import finish, layout_for
from training.export.reading import read_weights
from training.launch import train
from training.layout import count_gpus
from training.run import Run

# Attention's backward pass on a GPU adds in no fixed order.
SAME = 1e-3 if count_gpus(Slurm()) else 0
ALIKE = max(SAME, 1e-5)


def losses(run):
    return [line[name] for line in run.metrics() for name in ("loss", "eval_loss", "gradient_norm") if name in line]


def interrupted_copy(run, step):
    """The run as a kill after the checkpoint of `step` would leave it."""
    copy = Run(Path(shutil.copytree(run.folder, run.folder.with_name(f"{run.folder.name}-{os.urandom(4).hex()}"))))
    for later in copy.saved_steps():
        if later > step:
            shutil.rmtree(copy.checkpoint(later))
    assert copy.step() == step
    return copy


def once_logged(run, step, act):
    """Acts from a thread, while this one trains."""

    def wait():
        deadline = time.monotonic() + 120
        while not any(line["step"] >= step for line in run.metrics()) and time.monotonic() < deadline:
            time.sleep(0.005)
        act()

    threading.Thread(target=wait, daemon=True).start()


def workers():
    commands = {p: p.as_dict(["cmdline"])["cmdline"] or [] for p in psutil.Process().children(recursive=True)}
    return [p for p, words in commands.items() if "training.worker" in words and "torch.distributed.run" not in words]


@pytest.fixture
def on_cpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def test_the_last_checkpoints_and_each_stages_final_one_are_kept(trained):
    assert trained().saved_steps() == [20, 40, 50, 60]


@pytest.mark.parametrize(("kind", "step"), [("t5", 20), ("deepnorm", 40)], ids=["between stages", "at an opening gate"])
def test_a_resumed_run_equals_an_unbroken_one(trained, kind, step):
    resumed = finish(interrupted_copy(trained(kind), step))
    assert losses(resumed) == pytest.approx(losses(trained(kind)), abs=SAME)
    assert [line["tokens"] for line in resumed.metrics()] == [line["tokens"] for line in trained(kind).metrics()]
    events = EventAccumulator(str(resumed.folder / "tensorboard")).Reload().Scalars("loss")
    assert [event.step for event in events] == [line["step"] for line in resumed.metrics()]
    assert [event.value for event in events] == pytest.approx([line["loss"] for line in resumed.metrics()])
    assert "grown to 3+2 layers" in (resumed.folder / "losses.html").read_text()


@pytest.mark.parametrize(
    ("whom", "data"),
    [("all", 1), *(pytest.param(whom, 2, marks=pytest.mark.slow) for whom in ("launcher", "one worker", "agent"))],
)
def test_sigterm_saves_first(trained, new_run, on_cpu, whom, data):
    def terminate():
        chosen = {"all": [psutil.Process(), *workers()], "launcher": [psutil.Process()], "one worker": workers()[-1:]}
        for process in chosen.get(whom) or [psutil.Process(), workers()[0].parent()]:
            process.terminate()

    run = new_run()
    once_logged(run, 30, terminate)
    with pytest.raises(WenmaiError, match="Stopped by SIGTERM"):
        finish(run, 0, data_parallel=data)
    assert 30 <= run.step() < 60
    assert run.step() >= run.metrics()[-1]["step"]
    assert losses(finish(run, 0)) == pytest.approx(losses(trained()), abs=ALIKE if data > 1 else SAME)


@pytest.mark.slow
def test_a_run_that_is_killed_resumes_to_the_same_loss(trained, new_run):
    run = new_run()
    for step in (20, 30, 50):  # as it starts to save
        once_logged(run, step, lambda: workers()[0].send_signal(signal.SIGKILL))
        with pytest.raises(WenmaiError, match="killed by signal 9"):
            finish(run, checkpoint_minutes=0)
    assert losses(finish(run)) == pytest.approx(losses(trained()), abs=SAME)


def test_bf16_follows_fp32_and_resumes(trained, new_run):
    run = finish(new_run(), precision="bf16", checkpoint_minutes=0)
    assert run.metrics()[-1]["eval_loss"] == pytest.approx(trained().metrics()[-1]["eval_loss"], abs=0.1)
    assert losses(finish(interrupted_copy(run, 50), precision="bf16")) == pytest.approx(losses(run), abs=50 * SAME)


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_last_good_checkpoint(trained):
    run = interrupted_copy(trained(), 40)
    plan = run.plan()
    schedule = plan.recipe.schedule.model_copy(update={"learning_rate": 1e30})
    run.pin(plan.model_copy(update={"recipe": plan.recipe.model_copy(update={"schedule": schedule})}))
    with pytest.raises(WenmaiError, match=r"not finite.*checkpoint, of step 40, is kept"):
        finish(run, checkpoint_minutes=0)
    assert run.step() == 40
    assert all(weight.isfinite().all() for weight in read_weights(run.checkpoint(40)).values())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "tensor", "pipeline", "data", "more"),
    [
        ("t5", 1, 1, 1, {"micro_batch": 1, "recompute": "layers"}),
        ("t5", 2, 1, 1, {}),
        ("t5", 4, 1, 1, {"recompute": "norms"}),
        ("t5", 1, 2, 1, {}),
        ("t5", 1, 1, 2, {}),
        ("t5", 2, 2, 2, {}),
        ("deepnorm", 2, 2, 1, {"recompute": "layers"}),
        ("gpt", 2, 1, 2, {}),
        ("gpt", 1, 2, 2, {}),
    ],
)
def test_each_layout_gives_the_losses_and_weights_of_one_process(
    trained, new_run, on_cpu, kind, tensor, pipeline, data, more
):
    run = finish(new_run(kind), 0, tensor_parallel=tensor, pipeline_parallel=pipeline, data_parallel=data, **more)
    assert losses(run) == pytest.approx(losses(trained(kind)), abs=ALIKE)
    torch.testing.assert_close(
        *(read_weights(one.checkpoint(60)) for one in (run, trained(kind))), atol=10 * ALIKE, rtol=0
    )


@pytest.mark.slow
def test_a_checkpoint_resumes_under_other_layouts(trained, on_cpu):
    """With four pipeline stages, the middle ones have no embedding, and one has both encoder and decoder layers."""
    run = interrupted_copy(trained(), 40)
    run = interrupted_copy(finish(run, 0, tensor_parallel=2, data_parallel=2, checkpoint_minutes=0), 50)
    layout = layout_for(run, 0).model_copy(update={"pipeline": 4, "micro_batch": 1})
    train(run, layout, 3, Slurm())
    assert losses(run) == pytest.approx(losses(trained()), abs=ALIKE)


@pytest.mark.slow
def test_bf16_resumes_under_the_distributed_optimiser(new_run, on_cpu):
    settings = {"precision": "bf16", "data_parallel": 2, "pipeline_parallel": 2}
    run = finish(new_run(), 0, checkpoint_minutes=0, **settings)
    assert losses(finish(interrupted_copy(run, 50), 0, **settings)) == losses(run)
