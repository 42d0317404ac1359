"""`edge-tuner verify` on llama.cpp behind the gateway. `test_voice_gateway.py` verifies a pipeline."""

import os
import shutil
import signal
import threading
from contextlib import contextmanager

import pytest

from tests.support.gateway import export, serving
from tests.support.processes import cli, cli_json, descendants, named

pytestmark = [pytest.mark.engines, pytest.mark.timeout(600)]

ONE_CORE = ("--engine", "llamacpp", "--set", "max_cpus=1")


def workload(requests):
    settings = {"mode": "concurrency", "concurrency": 1, "input_tokens": 48, "output_tokens": 8}
    settings |= {"requests": requests, "ttfb_ms": 60_000}
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]


@contextmanager
def slowed(process):
    """Lets a process run for only a third of the time, as a much lower clock would."""
    done = threading.Event()

    def hold_back():
        while not done.wait(0.002):
            os.kill(process.pid, signal.SIGSTOP)
            done.wait(0.004)
            os.kill(process.pid, signal.SIGCONT)

    thread = threading.Thread(target=hold_back)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@pytest.mark.shares_cores
def test_other_weights_under_the_same_name_are_found_out(engines, gguf, tmp_path):
    folder = export(tmp_path / "d", *ONE_CORE, "--model", gguf, *workload(2))
    (tmp_path / "swapped").mkdir()
    (tmp_path / "swapped" / gguf.name).symlink_to(engines / "smollm2-f16.gguf")
    copy = shutil.copytree(folder, tmp_path / "copy")
    description = (copy / "deployment.yaml").read_text()
    (copy / "deployment.yaml").write_text(description.replace(str(engines), str(tmp_path / "swapped")))
    with serving(copy) as served:
        [device] = cli_json("verify", folder, "--endpoint", served.url, status=4)["devices"]
    assert (device["causes"], device["requests"]["completed"]) == (["another model"], 2)
    [service] = device["serving"]["services"]
    assert (service["engine"], service["model"]["file"]) == ("llamacpp", gguf.name)
    assert service["model"]["size_bytes"] == (engines / "smollm2-f16.gguf").stat().st_size


@pytest.mark.thorough
def test_the_measured_setup_passes_until_it_is_slowed(gguf, tmp_path):
    options = (*ONE_CORE, "--model", gguf, *workload(12))
    cli("run", *options)
    folder = export(tmp_path / "d", *options)
    with serving(folder) as served:
        [same] = cli_json("verify", folder, "--endpoint", served.url)["devices"]
        with slowed(named(descendants(served.process.pid), "--port")[0]):
            [slow] = cli_json("verify", folder, "--endpoint", served.url, status=4)["devices"]
    assert [figure["passed"] for figure in same["against_measured"]] == [True, True]
    assert [figure["passed"] for figure in slow["against_measured"]] == [False, False]
    assert same["serving"]["services"][0]["engine_version"]
