"""What the benchmarks share: a clean environment, the cost of a command, and a verdict on a target."""

import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import as_completed
from contextlib import contextmanager, suppress
from typing import NamedTuple
from urllib.request import urlopen

import psutil

EDGE_TUNER = [sys.executable, "-m", "edge_tuner"]


def results_as_they_come(pool, trials):
    """Yields each trial's result. A failure or Ctrl-C cancels the trials that have not begun."""
    try:
        for trial in as_completed(trials):
            yield trial.result()
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def scratch_home():
    """An empty home for the app, and bytecode as an installed copy has it. Yields the folder."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["EDGE_TUNER_HOME"] = folder
        yield folder


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def running(command, port, **how):
    """Yields a server's URL once it lists its models."""
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **how) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), urlopen(f"{url}/v1/models"):
                    break
                time.sleep(0.2)
            yield url
        finally:
            server.terminate()


def judge(name, value, limit, unit):
    met = abs(value) <= limit
    print(f"{name}: {value:.2f} {unit}, target {limit:.3g} {unit}: {'met' if met else 'MISSED'}")
    return met


class Cost(NamedTuple):
    began_s: float  # on the monotonic clock
    wall_s: float
    cpu_s: float
    peak_mib: float
    output: str


def cost_of(command, folder=None):
    """Of a whole process tree, start-up included. Memory is the sum of its PSS, read twice a second."""
    cpu_by_process, peak, before = {}, 0, _reaped_cpu_s()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.monotonic()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors, cwd=folder)
        while process.poll() is None:
            size = 0
            with suppress(psutil.Error):
                root = psutil.Process(process.pid)
                for member in (root, *root.children(recursive=True)):
                    cpu_by_process[member.pid] = sum(member.cpu_times()[:2])
                    size += member.memory_full_info().pss
            peak = max(peak, size)
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
        wall_s = time.monotonic() - began
        output.seek(0), errors.seek(0)
        assert process.returncode == 0, errors.read()[-3000:] + output.read()[-3000:]
        # The first misses a process that its parent did not wait for, and the second each one's last moments.
        cpu_s = max(_reaped_cpu_s() - before, sum(cpu_by_process.values()))
        return Cost(began, wall_s, cpu_s, peak / 2**20, output.read())


def _reaped_cpu_s():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
