"""`wenmai pretrain` as it is called. tests/pretraining has the trainer itself."""

import os
import shutil
import signal
import subprocess

import pytest
from megatron.core.datasets.indexed_dataset import IndexedDataset

from pipeline.workspace.storage import read_json, read_json_lines
from tests.command import EXECUTABLE, corpus, manifest, snapshot, wait_until, wenmai, write_jsonl

RUN = ["--recipe=t5-demo", "--set=train.steps=30", "--set=train.precision=fp32"]


def losses(workspace, run):
    return [line["loss"] for line in read_json_lines(workspace / f"runs/{run}/metrics.jsonl")]


def test_the_model_card_names_the_release(demo):
    card = (demo / "runs/t5-demo/hf/README.md").read_text()
    assert "release 1 of" in card
    assert manifest(demo, 1)["fingerprint"] in card


def test_a_dry_run_sizes_a_model_too_large_for_this_machine_and_writes_nothing(workspace):
    before = snapshot(workspace, "**/*.*")
    result = wenmai("pretrain", workspace, "--recipe", "wenjin-16b", "--dry-run")
    assert result.status == 0, result.err
    assert all(words in result.out for words in ("15,7", "each GPU, bf16", "tensor 4", "e+2", "times the release"))
    assert snapshot(workspace, "**/*.*") == before


@pytest.mark.slow
def test_a_model_too_large_for_the_machine_is_refused_before_it_is_made(workspace):
    result = wenmai(
        "pretrain", workspace, "--recipe=wenjin-16b", "--set=train.tensor_parallel=1", "--set=train.micro_batch=2048"
    )
    assert (result.status, "Each process needs about" in result.err) == (1, True)


def test_a_blend_pins_the_other_release_whose_validation_split_has_only_grown(workspace, tmp_path, articles):
    def held_out(release):
        shards = [IndexedDataset(str(p.with_suffix(""))) for p in other.glob(f"releases/{release}/shards/val*.idx")]
        return {shard[number].tobytes() for shard in shards for number in range(len(shard))}

    other = shutil.copytree(workspace, tmp_path / "books")
    corpus(other, write_jsonl(tmp_path / "more.jsonl", articles[-20:]))
    assert set() < held_out(1) <= held_out(2)

    recipe = tmp_path / "mixed.toml"
    recipe.write_text('base = "t5-demo"\ndata.blend = { missing = 0.3 }')
    refused = wenmai("pretrain", workspace, "--recipe", recipe)
    assert (refused.status, "missing is not a workspace" in refused.err) == (2, True)
    recipe.write_text(
        'base = "t5-demo"\ndata.blend = { books = 0.3 }\nschedule.stages = [{ encoder = 1, decoder = 1 }]'
    )
    result = wenmai("pretrain", workspace, "--recipe", recipe, "--set", "train.steps=2")
    assert result.status == 0, result.err
    assert read_json(workspace / "runs/mixed/run.json")["blend"] == {str(other): 2}
    assert "release 2 of books, 30% of the examples" in (workspace / "runs/mixed/hf/README.md").read_text()


def start(*arguments):
    variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    return subprocess.Popen([EXECUTABLE, *arguments], env=variables, stderr=subprocess.PIPE, text=True)


@pytest.mark.slow
def test_two_nodes_train_what_one_process_does_and_stop_together(demo, workspace):
    def both():
        flags = "--name=wide", "--set=train.nodes=2", "--set=train.tensor_parallel=2", "--set=train.data_parallel=2"
        return start("join", workspace / "runs/wide"), start("pretrain", workspace, *RUN, *flags)

    second, first = both()
    wait_until(lambda: losses(workspace, "wide")[3:] or first.poll(), 300)
    second.send_signal(signal.SIGTERM)
    for node, words in ((first, "Stopped by SIGTERM"), (second, "The run has stopped")):
        log = node.communicate(timeout=120)[1]
        assert (node.returncode, words in log, "Traceback" in log) == (1, True, False), log

    for node in both():
        log = node.communicate(timeout=600)[1]
        assert node.returncode == 0, log
    assert losses(workspace, "wide") == pytest.approx(losses(demo, "t5-demo"), abs=1e-4)
    assert (workspace / "runs/wide/hf/model.safetensors").exists()
    assert not list(workspace.glob("runs/wide/unfinished*"))


@pytest.mark.slow
def test_a_run_in_an_object_store_uploads_what_it_saves_at_sigterm_and_resumes_from_there(s3, demo):
    files = [p for p in (demo / "workspace.json", *demo.glob("releases/**/*")) if p.is_file()]
    s3.put([str(path) for path in files], [f"bucket/stopped/{path.relative_to(demo)}" for path in files])
    process = start("pretrain", "s3://bucket/stopped", *RUN)
    wait_until(lambda: s3.glob("bucket/stopped/runs/t5-demo/checkpoints/*") or process.poll(), 120, 0.05)
    process.terminate()
    process.communicate()
    assert process.returncode
    result = wenmai("pretrain", "s3://bucket/stopped", *RUN)
    assert result.status == 0, result.err
    for name in ("hf/model.safetensors", "losses.html"):
        assert s3.cat(f"bucket/stopped/runs/t5-demo/{name}") == (demo / "runs/t5-demo" / name).read_bytes()
