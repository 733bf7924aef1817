"""A network of its own for services that would listen on every interface. Nothing outside can reach them."""

import subprocess
from contextlib import ExitStack, suppress

import psutil


def can_isolate():
    return not subprocess.run(["unshare", "-nmpf", "true"], check=False, capture_output=True).returncode


class Isolated(ExitStack):
    """Has only loopback, and its own mounts. Whatever was started in it ends with it."""

    def __init__(self, prelude="true"):
        super().__init__()
        # With 127.0.0.1 alone, glibc takes the machine to have no IPv4.
        script = f"ip link set lo up && ip address add 127.0.0.2 dev lo && {prelude} && echo ready && exec cat"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = self.enter_context(subprocess.Popen(["unshare", "-nm", "sh", "-c", script], **pipes))
        assert holder.stdout.readline() == b"ready\n"
        self.enter = ["nsenter", "-t", str(holder.pid), "-n", "-m"]

    def start(self, *command, cwd="/", **options):
        process = psutil.Popen([*self.enter, f"--wdns={cwd}", *map(str, command)], **options)
        self.callback(_stop, process)
        return process

    def run(self, *command, **options):
        return subprocess.run([*self.enter, *map(str, command)], capture_output=True, text=True, check=False, **options)


def _stop(process):
    with suppress(psutil.NoSuchProcess):
        for member in (*process.children(recursive=True), process):
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()
