"""Real Piper and faster-whisper, started by their plans."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from wyoming.client import AsyncTcpClient
from wyoming.tts import Synthesize, SynthesizeVoice

from edge_tuner.models.hub.cache import cached_snapshot
from edge_tuner.models.resolve import resolve_model
from edge_tuner.models.speech.conversion import write_ctranslate2
from edge_tuner.storage.profiles import bundled_models
from tests.support.processes import cli, cli_json, descendants, start_cli, wait_for
from tests.support.speech_models import write_voice

pytestmark = [pytest.mark.engines, pytest.mark.shares_cores, pytest.mark.timeout(300)]

VOICE = "piper-en_US-ljspeech-medium"
CORE = min(os.sched_getaffinity(0))  # ONNX Runtime would pin its own threads to the later ones
ON_ONE_CORE = "--set", f"cpus={CORE}"


def thread_cpus(process):
    return [os.sched_getaffinity(thread.id) for thread in process.threads()]


def server_of(command, program):
    """Returns the engine's own process. Its guardian has the same words later in its command line."""
    return next(each for each in descendants(command.pid) if str(program) in each.cmdline()[:2])


@pytest.mark.parametrize(("kind", "model"), [("piper", VOICE), ("faster-whisper", "whisper-tiny")])
def test_a_bundled_model_is_served_on_its_core_alone_and_in_the_planned_memory(
    piper, faster_whisper, kind, model
):
    program = {"piper": piper, "faster-whisper": faster_whisper}[kind]
    # With two threads, each library makes a pool, whose threads could leave the core.
    options = "--model", model, *ON_ONE_CORE, "--set", "threads=2"
    predicted_bytes = cli_json("plan", *options)["predicted_bytes"]
    with start_cli("run", *options, "--requests", 3, "--concurrency", 1, "--json") as command:
        next(line for line in command.stderr if "Serving" in line)
        server = server_of(command, program)
        affinities = thread_cpus(server)
        resident_bytes = server.memory_info().rss
        run = json.loads(command.communicate()[0])
    assert len(affinities) > 1
    assert all(cpus == {CORE} for cpus in affinities)
    assert (run["engine"], run["simulated"], run["requests"]["completed"]) == (kind, False, 3)
    # So short a run need not reach the peak, which benchmarks/speech_plans.py holds to 15%.
    # The run's own figure leaves out the pages that are shared with other tests' engines.
    assert 0.6 * predicted_bytes < resident_bytes
    assert run["peak_memory_bytes"] < 1.15 * predicted_bytes
    if kind == "faster-whisper":  # Piper has spoken its sentences, which wrong audio would lose altogether.
        assert run["wer"] < 0.5


def test_the_conversion_gives_what_ctranslate2s_own_converter_does(whisper, tmp_path):
    write_ctranslate2(cached_snapshot("openai/whisper-tiny"), tmp_path, "", lambda _: None)
    assert (tmp_path / "model.bin").read_bytes() == (whisper / "model.bin").read_bytes()
    ours, theirs = (json.loads((folder / "config.json").read_text()) for folder in (tmp_path, whisper))
    assert ours.items() <= theirs.items()
    ours, theirs = (json.loads((folder / "vocabulary.json").read_text()) for folder in (tmp_path, whisper))
    assert ours == theirs


def test_the_bundled_profiles_agree_with_the_files(voice, whisper):
    for name, path in ((VOICE, voice), ("whisper-tiny", whisper)):
        bundled, read = bundled_models()[name], resolve_model(str(path))
        for key in ("geometry", "encoder_layers", "hidden_size", "vocabulary_size", "sample_rate"):
            assert getattr(bundled, key) == getattr(read, key)
        assert bundled.file_bytes == pytest.approx(read.file_bytes, rel=0.001)


@contextmanager
def exported_piper(piper, model, folder, monkeypatch):
    """Starts the script that `export` writes, and yields its port."""
    script = folder / "start.sh"
    cli("export", "--model", model, *ON_ONE_CORE, "-o", script)
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    script.write_text(script.read_text().replace(":8000", f":{port}"))
    monkeypatch.setenv("PATH", str(piper.parent), prepend=":")
    with subprocess.Popen([script], cwd=folder, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: psutil.Process(server.pid).net_connections("tcp"))
            yield port
        finally:
            server.terminate()


async def first_event(port, voice_name):
    async with AsyncTcpClient("127.0.0.1", port) as client:
        await client.write_event(Synthesize("Hello.", SynthesizeVoice(voice_name)).event())
        return await client.read_event()


def test_an_exported_piper_speaks_by_name_and_fetches_no_other_voice(
    piper, voice, tmp_path, monkeypatch, dead_end
):
    for variable, value in dead_end.variables().items():
        monkeypatch.setenv(variable, value)
    with exported_piper(piper, voice, tmp_path, monkeypatch) as port:
        assert asyncio.run(first_event(port, voice.stem)).type == "audio-start"
        assert asyncio.run(first_event(port, "en_US-john-medium")).type == "error"
        attach = "--endpoint", f"tcp://127.0.0.1:{port}", "--set", "voice=en_US-john-medium"
        run = cli_json("run", *attach, "--requests", 2, "--concurrency", 2)
    assert (run["task"], run["requests"]["completed"]) == ("speak", 2)
    assert any("spoke with its own voice" in warning for warning in run["warnings"])
    assert not dead_end.take()


def test_a_voice_that_piper_cannot_load_shows_the_cause(piper, voice, tmp_path):
    damaged = write_voice(tmp_path / "damaged.onnx")
    shutil.copy(f"{voice}.json", Path(f"{damaged}.json"))
    assert "The voice is damaged" in cli("run", "--model", damaged, *ON_ONE_CORE, status=1).stderr
