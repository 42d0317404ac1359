"""Real engines behind a real sshd, while the link breaks."""

import json
import subprocess
from pathlib import Path

import pytest

from edge_tuner.results.stored import open_run
from tests.support import far_jobs
from tests.support.far_jobs import contents, requests_on, runs_on
from tests.support.processes import cli, cli_json, named, start_cli, wait_for

pytestmark = [pytest.mark.engines, pytest.mark.shares_cores, pytest.mark.timeout(300)]


@pytest.fixture
def device(sshd, engines, monkeypatch):
    """Only the device has the engines."""
    monkeypatch.setenv("EDGE_TUNER_LLAMACPP", str(engines / "missing"))
    sshd.environment.update(
        EDGE_TUNER_LLAMACPP=engines / "llama.cpp/bin/llama-server",
        EDGE_TUNER_PIPER=engines / "piper/bin/wyoming-piper",
        EDGE_TUNER_FASTER_WHISPER=engines / "faster-whisper/bin/wyoming-faster-whisper",
    )
    return sshd


def test_a_run_of_llamacpp_outlasts_its_link_and_teaches_the_device(device, gguf, home):
    options = ("--model", gguf, "--set", "max_cpus=1", "--concurrency", 2, "--output-tokens", 16)
    with start_cli(
        "run", "--device", device.address, *options, "--input-tokens", 24, "--requests", 6, "--json"
    ) as run:
        wait_for(lambda: requests_on(device) or run.poll() is not None, timeout_s=120)
        (engine,) = named(device.processes(), "llama-server")
        engine.suspend()  # so that the run is sure to outlast the next command
        device.cut()
        on_the_device = [device.bin / "edge-tuner", "run", *map(str, options)]
        beside = subprocess.run(on_the_device, env={**device.environment}, capture_output=True, text=True)
        engine.resume()
        wait_for(lambda: open_run(runs_on(device)[0]).info.state == "finished", timeout_s=120)
        device.restore()
        printed, told = run.communicate()
    assert run.returncode == 0, told
    assert "The link to board is back." in told
    result = json.loads(printed)
    assert (result["engine"], result["simulated"], result["requests"]["completed"]) == ("llamacpp", False, 6)
    assert contents(Path(result["folder"])) == contents(runs_on(device)[0])
    assert "Another copy of Edge Tuner is running real engines" in beside.stderr
    assert ((device.home / "memory.yaml").exists(), (home / "memory.yaml").exists()) == (True, False)
    assert not far_jobs.engines(device)


def test_a_pipelines_run_is_followed_by_another_command(device, whisper, gguf, steady_voice):
    there = ("--device", device.address)
    services = ("--service", f"stt={whisper}", "--service", f"llm={gguf}", "--service", f"tts={steady_voice}")
    turns = ("--pipeline", "stt,llm,tts", "--workload", "voice-commands", "--requests", 2, "--concurrency", 1)
    with start_cli(
        "run", *there, *services, *turns, "--set", "max_reply_tokens=24", "--set", "max_cpus=1"
    ) as run:
        wait_for(lambda: runs_on(device) or run.poll() is not None, timeout_s=120)
        run.kill()
        assert runs_on(device), run.stderr.read()
    result = cli_json("jobs", *there, "--follow")
    used = {name: own["engine"] for name, own in result["services"].items()}
    assert used == {"stt": "faster-whisper", "llm": "llamacpp", "tts": "piper"}
    assert (result["simulated"], result["requests"]["completed"]) == (False, 2)
    assert result["wer"] < 0.5
    assert contents(Path(result["folder"])) == contents(runs_on(device)[0])
    assert not far_jobs.engines(device)
    device.cut()
    cli("report", result["folder"], "-o", Path(result["folder"]) / "report.json")
