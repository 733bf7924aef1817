"""Training through a real Slurm on one node."""

import os
import shutil
import signal
import socket
import subprocess

import pytest

from pipeline.workspace.storage import read_json_lines
from tests.command import EXECUTABLE, wait_until, wenmai
from tests.isolated import Isolated, can_isolate

pytestmark = pytest.mark.slow

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/node.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
MpiDefault=none
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=2
AuthInfo=socket={folder}/munge.socket,cred_expire=5
SchedulerParameters=batch_sched_delay=0,sched_interval=1
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 State=UNKNOWN
PartitionName=low Nodes=ALL PriorityTier=1
PartitionName=high Nodes=ALL PriorityTier=2
"""
ON_SLURM = [f"--set=slurm.{pair}" for pair in ("partition=low", "gpus_per_node=0", "cpus_per_task=1")]
RUN = ["--recipe=t5-demo", "--name=next", "--set=train.steps=30", "--set=train.data_parallel=2"]


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    if not shutil.which("slurmctld") or not can_isolate():
        pytest.skip("needs root, and Debian's slurm-wlm")
    folder = tmp_path_factory.mktemp("slurm")
    (folder / "slurm.conf").write_text(CONFIGURATION.format(host=socket.gethostname().split(".")[0], folder=folder))
    (folder / "key").write_bytes(os.urandom(128))
    (folder / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
    files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("pid", "seed")]
    with pytest.MonkeyPatch.context() as patch, Isolated(f"mount --bind {folder}/hosts /etc/hosts") as inside:
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        inside.start("munged", "-Ff", f"--key-file={folder}/key", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists)
        inside.start("slurmctld", "-D")
        inside.start("slurmd", "-D")
        wait_until(lambda: "idle" in inside.run("sinfo").stdout, 60, 0.5)
        yield inside


def queue(slurm):
    return slurm.run("squeue", "-h", "-p", "low", "-o", "%T").stdout.strip()


def test_a_pre_empted_job_is_requeued_and_trains_what_torchrun_does_here(slurm, workspace):
    launcher = slurm.start(EXECUTABLE, "pretrain", workspace, *RUN, *ON_SLURM, stderr=subprocess.PIPE, text=True)
    wait_until(lambda: list(workspace.glob("runs/next/unfinished-*/rendezvous")) or launcher.poll(), 120)
    assert slurm.run("srun", "-p", "high", "-n", "2", "sleep", "4").returncode == 0
    log = launcher.communicate(timeout=600)[1]
    assert launcher.returncode == 0, log
    assert "PREEMPTION" in log
    assert not list(workspace.glob("runs/next/unfinished*"))
    assert wenmai("pretrain", workspace, *RUN, "--name=here").status == 0
    there, here = (read_json_lines(workspace / f"runs/{name}/metrics.jsonl") for name in ("next", "here"))
    assert [line["loss"] for line in there] == [line["loss"] for line in here]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_the_job_ends_with_its_launcher(slurm, workspace, how):
    launcher = slurm.start(EXECUTABLE, "pretrain", workspace, *RUN, *ON_SLURM, "--set=train.steps=99999")
    wait_until(lambda: queue(slurm) == "RUNNING", 120, 0.5)
    launcher.send_signal(how)
    wait_until(lambda: not queue(slurm), 15 if how == signal.SIGINT else 60, 0.5)


def test_a_refusal_is_one_message(slurm, workspace):
    result = slurm.run(EXECUTABLE, "pretrain", workspace, *RUN, *ON_SLURM, "--set=slurm.partition=nowhere")
    assert (result.returncode, "nowhere" in result.stderr, "Traceback" in result.stderr) == (2, True, False)
