"""Compose exports, read by the real Compose, and run as local processes on real engines."""

import json
import shlex
import subprocess
import urllib.error
import urllib.request

import openai
import pytest
import yaml

from edge_tuner.storage.places import bundled
from edge_tuner.storage.settings import change_settings
from tests.support.builders import cpu_device, write_device
from tests.support.gateway import HELLO
from tests.support.local_compose import LocalCompose, compose_config
from tests.support.local_containers import OWN_ADDRESS, LocalRuntime
from tests.support.processes import cli, cli_json, wait_for
from tests.support.services import CHAT_GGUF, VOICE
from tests.support.speech_models import write_voice
from tests.support.wyoming_client import describe

pytestmark = [pytest.mark.engines, pytest.mark.shares_cores, pytest.mark.timeout(600)]

ASSISTANT = bundled("profiles/projects/voice-assistant.yaml")
FRONT = "http://127.0.0.1:8000"
ONE_CORE = ("--set", "max_cpus=1")
SAID = "Turn on the kitchen lights."
TEXTS = [
    *("$HOME", "${X:?fails}", "$$", "$(VAR)", "{{ x }}", 'it\'s "quoted"', "a: b # c", "back\\slash", "é ✓"),
    *(
        "no",
        "y",
        "null",
        "~",
        "0-5",
        "1:30",
        "1e3",
        "0o17",
        "010",
        "2026-01-01",
        "*a",
        "<<",
        " ",
        "a,b",
    ),
]


def export(folder, *options):
    """Exports, and runs the printed commands that provide files and make a key."""
    said = cli("export", *options, "--format", "compose", "-o", folder).stdout
    for line in said.splitlines():
        if line.startswith("  mkdir"):
            subprocess.run(["sh", "-c", line], cwd=folder, check=True)
    return folder


def status_of(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60) as response:
            return response.status
    except urllib.error.HTTPError as error:
        error.close()
        return error.code
    except OSError:
        return None


def chat(key="none", model="any"):
    with openai.OpenAI(base_url=f"{FRONT}/v1", api_key=key, max_retries=0) as client:
        return client.chat.completions.create(
            model=model, messages=HELLO, max_tokens=4
        ).usage.completion_tokens


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.mark.usefixtures("offline")
@pytest.mark.parametrize(
    ("device", "options"),
    [
        ("orin-nano", (ASSISTANT, "--lan", "--lan-wyoming")),
        ("raspberry-pi-5", (ASSISTANT,)),
        ("strix-halo", (ASSISTANT, "--set", "llm.engine=ollama")),
        ("thor", ("--model", "qwen3-0.6b")),
        ("nvidia-laptop-8gb", ("--model", "qwen3-tts-0.6b")),
        ("rk3588", ("--model", CHAT_GGUF, "--set", "engines=2")),
        ("apple-m4-16gb", ("--service", f"a={VOICE}", "--service", f"b={VOICE}")),
    ],
)
def test_compose_accepts_the_export_for_each_kind_of_device(engines, tmp_path, device, options):
    folder = export(tmp_path / "d", *options, "--device", device)
    written = yaml.safe_load((folder / "compose.yaml").read_text())["services"]
    services = compose_config(folder, engines)["services"]
    assert set(services) == set(written)
    for name, service in services.items():
        assert (service["command"], service.get("cpuset")) == (
            written[name]["command"],
            written[name].get("cpuset"),
        )


def test_compose_gives_back_the_users_text_unchanged(engines, tmp_path):
    voice = write_voice(tmp_path / "${USER} $x {{ y }}.onnx")
    flags = shlex.join(word for text in TEXTS for word in ("--speaker", text))
    change_settings(trusted_flags=(flags,))
    project = tmp_path / "project.yaml"
    device = write_device(tmp_path / "device.json", cpu_device(host_os="linux"))
    project.write_text(
        json.dumps({"device": str(device), "model": str(voice), "tuning": {"extra_flags": flags}})
    )
    folder = export(tmp_path / "d", project)
    command = compose_config(folder, engines, USER="someone", VAR="value")["services"]["engine"]["command"]
    assert command[-2 * len(TEXTS) + 1 :: 2] == TEXTS
    assert command[command.index("--voice") + 1].endswith(f"/{voice.name}")


@pytest.mark.thorough
def test_the_voice_pipeline_serves_behind_the_gateway(engines, whisper, gguf, steady_voice, tmp_path):
    services = ("--service", f"stt={whisper}", "--service", f"llm={gguf}", "--service", f"tts={steady_voice}")
    folder = export(tmp_path / "d", *services, *ONE_CORE, "--set", "stt.default_language=en", "--lan")
    key = (folder / "secrets/api-key").read_text().strip()
    with LocalRuntime(tmp_path / "runtime", engines) as runtime:
        compose = LocalCompose(runtime, compose_config(folder, engines))
        compose.up()
        with openai.OpenAI(base_url=f"{FRONT}/v1", api_key=key, max_retries=0) as client:
            speech = client.audio.speech.create(model="tts-1", voice="alloy", input=SAID).content
            assert (
                client.audio.transcriptions.create(model="stt", file=speech).text.strip().capitalize() == SAID
            )
        assert chat(key, "llm")
        assert describe("tcp://127.0.0.1:10301").tts[0].voices[0].name == "en_US-ljspeech-medium"

        from_outside = {port: status_of(f"http://{OWN_ADDRESS}:{port}/v1/models") for port in (8000, 8002)}
        assert from_outside == {8000: 401, 8002: None}
        for name, started in compose.running.items():
            assert "Traceback" not in started.log, name


@pytest.mark.thorough
def test_the_gateway_outlasts_an_engine_that_comes_late_and_one_that_restarts(engines, gguf, tmp_path):
    folder = export(tmp_path / "d", "--model", gguf, *ONE_CORE, "--gateway-image", "acme/edge-tuner")
    with LocalRuntime(tmp_path / "runtime", engines) as runtime:
        compose = LocalCompose(runtime, compose_config(folder, engines))
        compose.start("gateway")
        wait_for(lambda: "Waiting for" in compose.running["gateway"].log, timeout_s=120)
        for _ in range(2):
            assert (compose.is_healthy("engine"), compose.is_healthy("gateway")) == (False, False)
            compose.start("engine")
            compose.await_health("gateway")
            assert chat()
            compose.stop("engine")
            wait_for(lambda: status_of(f"{FRONT}/health") == 503)
        assert compose.stop("gateway") == 0


@pytest.mark.thorough
@pytest.mark.usefixtures("piper", "faster_whisper")
def test_a_pipeline_from_the_hub_is_fetched_converted_and_verified(engines, gguf, tmp_path):
    project = tmp_path / "project.yaml"
    models = {"stt": "openai/whisper-tiny", "llm": str(gguf), "tts": VOICE}
    services = {name: {"model": model, "tuning": {"max_cpus": 1}} for name, model in models.items()}
    load = {"source": "voice-commands", "requests": 2}
    whole = {"services": services, "pipeline": list(models), "workload": load}
    project.write_text(json.dumps({"format": 2, **whole, "targets": {"voice_to_voice_ms": 600_000}}))
    folder = export(tmp_path / "d", project)
    with LocalRuntime(tmp_path / "runtime", engines) as runtime:
        compose = LocalCompose(runtime, compose_config(folder, engines))
        compose.up(online=("stt-fetch", "tts-fetch"))
        assert "Fetching model.safetensors" in compose.logs["stt-fetch"]
        (device,) = cli_json("verify", folder, "--endpoint", FRONT, own_process=True)["devices"]
        assert device["passed"], device["reasons"]
        for name in reversed(list(compose.running)):
            compose.stop(name)
        compose.up()  # with no network at all
        assert "Fetching" not in compose.logs["stt-fetch"]


@pytest.mark.thorough
@pytest.mark.usefixtures("ollama")
def test_ollama_is_given_its_model_after_its_start(engines, gguf, tmp_path):
    folder = export(
        tmp_path / "d", "--model", gguf, "--engine", "ollama", *ONE_CORE, "--set", "max_inflight=2"
    )
    with LocalRuntime(tmp_path / "runtime", engines) as runtime:
        LocalCompose(runtime, compose_config(folder, engines)).up()
        assert chat()


@pytest.mark.thorough
def test_vllm_serves_a_fetched_checkpoint_under_its_own_name(engines, tmp_path):
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    folder = export(tmp_path / "d", "--model", model, *ONE_CORE, "--set", "max_model_len_stage0=512")
    with LocalRuntime(tmp_path / "runtime", engines) as runtime:
        LocalCompose(runtime, compose_config(folder, engines)).up(online=("fetch",))
        assert chat(model=model)
