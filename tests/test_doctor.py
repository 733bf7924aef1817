from collections import namedtuple

from tests.command import wenmai


def states(result):
    return [line.split()[1] for line in result.out.splitlines()]


def test_a_sound_machine_passes(demo, s3, monkeypatch):
    monkeypatch.setattr("pipeline.cli.doctor._LEAST_FREE", 1)
    for place in (demo, "s3://bucket/new"):
        result = wenmai("doctor", place)
        assert (result.status, states(result)) == (0, ["ok"] * 5)
    assert not s3.exists("bucket/new")


def test_each_fault_comes_with_its_remedy(s3, monkeypatch, tmp_path):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    monkeypatch.setattr("shutil.disk_usage", lambda path: namedtuple("usage", "free")(10**6))
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU 0: Some card\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    result = wenmai("doctor", "s3://no-such-bucket/w")
    assert (result.status, states(result)) == (1, ["FAILED", "skipped", "FAILED", "FAILED", "FAILED"])
    assert all(words in result.out for words in ("apt install", "AWS_ENDPOINT_URL", "TMPDIR", "cannot use"))
