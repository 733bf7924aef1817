import copy

import pytest

from pipeline.errors import Busy
from pipeline.release.gate import breaches
from pipeline.settings.sections import Gate
from pipeline.workspace import lock
from pipeline.workspace.storage import read_json
from tests.command import corpus, manifest, wenmai

TRAIN = ["--recipe", "t5-demo", "--name", "next", "--set", "train.steps=3"]


@pytest.mark.parametrize(
    ("records", "kept", "quality_bin", "bounds", "named"),
    [
        (1000, 600, 45, {}, []),
        (1000, 100, 45, {}, ["gate.max_change"]),
        (1000, 400, 45, {"min_yield": 0.5, "min_documents": 10**6}, ["gate.min_documents", "gate.min_yield"]),
        (1000, 600, 32, {"min_quality": 0.7}, ["gate.min_quality"]),
        (0, -40_000, 45, {}, ["gate.max_loss"]),
    ],
)
def test_each_bound_is_named_and_a_new_batch_is_judged_by_itself(demo, records, kept, quality_bin, bounds, named):
    old = manifest(demo, 1) | {"counts": {"records": 100_000, "kept": 70_000, "dropped": {}}}
    old["statistics"]["quality_passed"] = {"45": 70_000}
    new = copy.deepcopy(old) | {"counts": {"records": 100_000 + records, "kept": 70_000 + kept, "dropped": {}}}
    new["statistics"]["quality_passed"] = {"45": 70_000, str(quality_bin): 70_000 * (quality_bin == 45) + kept}
    assert [reason.split(", and ")[1].split()[0] for reason in breaches(old, new, Gate(**bounds))] == named


def test_a_held_release_is_not_the_newest_until_it_is_accepted(workspace):
    assert "Release 2 is held: it has" in corpus(workspace, "--set", "gate.min_documents=100000").err
    assert "The gate held this release" in (workspace / "releases/2/report.html").read_text()
    assert "held" in wenmai("status", workspace).out
    for call in (["pretrain", workspace, "--release", "2"], ["run", "--out", workspace]):
        result = wenmai(*call, *TRAIN)
        assert (result.status, "gate.min_documents is 100,000" in result.err) == (2, True)
    assert "Taking release 1" in wenmai("pretrain", workspace, *TRAIN).err
    assert read_json(workspace / "runs/next/run.json")["release"] == 1

    assert wenmai("accept", workspace).out == "Release 2 is accepted.\n"
    assert "To train on release 2" in wenmai("pretrain", workspace, *TRAIN).err
    assert "accepted" in wenmai("status", workspace).out


def test_nothing_falls_back_to_pages_that_were_taken_down(workspace):
    url = wenmai("docs", workspace).records[0]["url"]
    assert wenmai("remove", workspace, "--url", url, "--set", "gate.max_loss=0").status == 0
    result = wenmai("pretrain", workspace, *TRAIN)
    assert (result.status, "Release 2 is held" in result.err) == (2, True)


def test_pruning_spares_the_release_in_use(workspace):
    corpus(workspace, "--set", "quality.threshold=0.61")
    corpus(workspace, "--set", "gate.min_documents=100000")
    assert wenmai("prune", workspace, "--keep", "1", "--yes").status == 0
    assert (workspace / "releases/2/manifest.json").exists()


def test_a_claim_keeps_others_out_between_a_jobs_tasks(tmp_path, monkeypatch):
    with lock.locked(tmp_path, "first"):
        pass
    for other in ("", "second"):
        with pytest.raises(Busy, match="first"), lock.locked(tmp_path, other):
            pass
    lock.unclaim(tmp_path, "second")
    monkeypatch.setattr(lock, "CLAIM_SECONDS", -1)
    with lock.locked(tmp_path, "first"):
        pass
    with lock.locked(tmp_path, "second"):  # the first has expired
        assert read_json(tmp_path / lock.CLAIM)["owner"] == "second"
    lock.unclaim(tmp_path, "second")
    assert not (tmp_path / lock.CLAIM).exists()
