import json
import os
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import pytest

from edge_tuner.search.calibration.calibration import PROBING_VARIABLE
from tests.support.exports import launch_line
from tests.support.isolation import isolate_from_user
from tests.support.processes import cli_json, wait_for
from tests.support.window import answers, open_app

__all__ = ["answers", "open_app"]

_KEPT_REPORTS = "engines.json"


class Inspection(NamedTuple):
    """What one `edge-tuner doctor` learned of the real engines. The `inspection` fixture makes it."""

    findings: list  # as the command printed them
    reports: Path  # the file in which the app kept the engines' answers


class WarmVllm(NamedTuple):
    """A vLLM that was started by an export's own command line. The `warm_vllm` fixture makes it."""

    url: str
    pid: int
    log: Path
    context_tokens: int
    promised: dict  # the engine's plan, as `edge-tuner export --json` printed it


def _use_real_engines(monkeypatch):
    folder = Path(os.environ.get("EDGE_TUNER_TEST_ENGINES", "unset"))
    assert (folder / "vllm/bin/vllm").exists(), "vLLM is not installed: run scripts/test --engines"
    monkeypatch.setenv("EDGE_TUNER_VLLM", str(folder / "vllm/bin/vllm"))
    monkeypatch.setenv("EDGE_TUNER_LLAMACPP", str(folder / "llama.cpp/bin/llama-server"))
    return folder


@contextmanager
def _as_in_a_test(folder):
    """Sets a test's variables for a fixture that outlives one test, and yields the engines' folder."""
    (folder / "ollama-models").mkdir()
    with pytest.MonkeyPatch.context() as monkeypatch:
        isolate_from_user(monkeypatch, folder, folder / "ollama-models")
        yield _use_real_engines(monkeypatch)


@pytest.fixture(autouse=True)
def engines(home, monkeypatch):
    """Lets commands find vLLM and llama.cpp, and returns the folder that `scripts/setup-engines` made."""
    return _use_real_engines(monkeypatch)


@pytest.fixture
def ollama(engines, monkeypatch):
    """Makes the real Ollama the one that commands find, and returns its program."""
    program = engines / "ollama/bin/ollama"
    assert program.exists(), "Ollama is not installed: run scripts/test --engines"
    monkeypatch.setenv("EDGE_TUNER_OLLAMA", str(program))
    return program


@pytest.fixture
def piper(engines, monkeypatch):
    """Makes the real Piper the one that commands find, and returns its program."""
    program = engines / "piper/bin/wyoming-piper"
    assert program.exists(), "Piper is not installed: run scripts/test --engines"
    monkeypatch.setenv("EDGE_TUNER_PIPER", str(program))
    return program


@pytest.fixture
def faster_whisper(engines, monkeypatch):
    """Makes the real faster-whisper the one that commands find, and returns its program."""
    program = engines / "faster-whisper/bin/wyoming-faster-whisper"
    assert program.exists(), "faster-whisper is not installed: run scripts/test --engines"
    monkeypatch.setenv("EDGE_TUNER_FASTER_WHISPER", str(program))
    return program


@pytest.fixture
def voice(engines):
    return engines / "voices/en_US-ljspeech-medium.onnx"


@pytest.fixture
def steady_voice(voice, tmp_path_factory):
    """The same voice without its random noise. It says a text alike each time, so Whisper hears it alike."""
    steady = tmp_path_factory.mktemp("voice") / voice.name
    steady.symlink_to(voice)
    settings = json.loads(voice.with_suffix(".onnx.json").read_bytes())
    settings["inference"].update(noise_scale=0, noise_w=0)
    steady.with_suffix(".onnx.json").write_text(json.dumps(settings))
    return steady


@pytest.fixture
def whisper(engines):
    """Whisper tiny, as a CTranslate2 folder."""
    return engines / "whisper-tiny-ct2"


@pytest.fixture
def gguf(engines):
    return engines / "smollm2-q8_0.gguf"


@pytest.fixture
def two_process_vllm(monkeypatch):
    """vLLM keeps its worker inside its core's process, and so starts in two thirds of the time.

    It suits a test with one core that looks at neither vLLM's memory nor its log of a failure.
    """
    monkeypatch.setenv("VLLM_ENABLE_V1_MULTIPROCESSING", "0")


@pytest.fixture
def short_calibration(monkeypatch):
    """A calibration runs only its first five probes, however fast the machine is."""
    monkeypatch.setenv(PROBING_VARIABLE, "0")


@pytest.fixture(scope="session")
def inspection(tmp_path_factory):
    """Asks the engines what they are, once for all tests, because vLLM takes many seconds to answer."""
    folder = tmp_path_factory.mktemp("inspection")
    with _as_in_a_test(folder):
        return Inspection(cli_json("doctor")["engines"], folder / "home" / _KEPT_REPORTS)


@pytest.fixture
def inspected(inspection, home):
    """Gives the test's home the engines' answers, as a user has them after the first run."""
    home.mkdir(exist_ok=True)
    shutil.copy(inspection.reports, home)


@pytest.fixture(scope="module")
def warm_vllm(tmp_path_factory):
    """One vLLM serves all the tests of a file.

    It lives no longer than that, because other tests count this process's children, and because two
    vLLMs share pages, which lowers the memory that is measured for either.
    """
    folder = tmp_path_factory.mktemp("warm-vllm")
    export = folder / "deploy.yaml"
    log = folder / "log"
    context_tokens = 2000  # not a whole number of blocks, so the promised cache must round as vLLM does
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    with _as_in_a_test(folder) as engines, log.open("w") as output:
        exported = cli_json("export", "--set", f"max_model_len_stage0={context_tokens}", "-o", export)
        line = launch_line(export).replace("--port 8000", f"--port {port}")
        server = subprocess.Popen(
            ["sh", "-c", f"exec {line}"],
            cwd=folder,
            env=os.environ | {"PATH": f"{engines / 'vllm/bin'}:{os.environ['PATH']}"},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        wait_for(lambda: "startup complete" in log.read_text() or server.poll() is not None, timeout_s=600)
        assert server.poll() is None, log.read_text()
        (promised,) = exported["engines"]
        yield WarmVllm(f"http://127.0.0.1:{port}", server.pid, log, context_tokens, promised)
    finally:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(30)
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
