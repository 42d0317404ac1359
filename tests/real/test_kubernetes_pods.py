"""The commands of the Kubernetes export's containers, run as local processes on real engines."""

import http.client
import shutil
from contextlib import closing, contextmanager

import psutil
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families
from wyoming.tts import Synthesize

from tests.support.hub import searchable_hub
from tests.support.kubernetes.local_pod import LocalPod
from tests.support.kubernetes.manifests import build, export, only
from tests.support.local_containers import OWN_ADDRESS, LocalRuntime
from tests.support.processes import cli_json
from tests.support.wyoming_client import audio_of, exchange, transcribe

__all__ = ["searchable_hub"]

pytestmark = [pytest.mark.engines, pytest.mark.shares_cores, pytest.mark.timeout(900)]

KEY = "a-key-of-the-test"
URL = f"http://{OWN_ADDRESS}:8000"
BRIEF_CHAT = ("--set", "max_cpus=1", "--set", "requests=2", "--set", "ttfb_ms=60000")
ONE_TURN = (
    *("--pipeline", "stt,llm,tts", "--set", "max_requests=1", "--set", "max_cpus=1"),
    *("--set", "max_reply_tokens=16", "--set", "voice_to_voice_ms=60000"),
)


@pytest.fixture
def pod_for(tmp_path, engines):
    """Gives the pod of an exported folder. The test is on that pod's network while the block lasts."""

    @contextmanager
    def open_pod(folder):
        with LocalRuntime(tmp_path / "runtime", engines) as runtime:
            yield LocalPod(runtime, build(folder, engines), {"edge-tuner-api-key": {"api-key": f"{KEY}\n"}})

    return open_pod


def provide(pod, *paths):
    """Puts files where the export asks the user to put them on a node."""
    (volume,) = [volume for volume in pod.spec["volumes"] if volume["name"] == "provided"]
    folder = pod.node_folder(volume["hostPath"]["path"])
    for path in paths:
        (shutil.copytree if path.is_dir() else shutil.copyfile)(path, folder / path.name)


def get(port, path, key=""):
    with closing(http.client.HTTPConnection(OWN_ADDRESS, port, timeout=60)) as connection:
        connection.request("GET", path, headers={"Authorization": f"Bearer {key}"} if key else {})
        answer = connection.getresponse()
        return answer.status, answer.read().decode()


def metric_names(text):
    return {family.name for family in text_string_to_metric_families(text)}


def require_verified(folder, *options):
    (device,) = cli_json("verify", folder, "--endpoint", URL, *options)["devices"]
    assert device["passed"]
    assert device["requests"]["completed"] == device["requests"]["total"] > 0
    return device


def require_alive(pod):
    assert [name for name in pod.running if not pod.passes(name, "livenessProbe")] == []


def test_llamacpp_fetches_its_model_once_and_serves_without_root(
    pod_for, searchable_hub, gguf, tmp_path, engines
):
    (searchable_hub.publish("acme/chat-GGUF") / gguf.name).symlink_to(gguf)
    folder = export(tmp_path / "export", "--model", f"acme/chat-GGUF:{gguf.name}", *BRIEF_CHAT)
    revision = yaml.safe_load((folder / "deployment/deployment.yaml").read_text())["model"]["revision"]
    searchable_hub.asked.clear()
    with pod_for(folder) as pod:
        pod.start(online=["fetch"])
        (fetched,) = searchable_hub.fetched(gguf.name)
        assert fetched.path == f"/acme/chat-GGUF/resolve/{revision}/{gguf.name}"
        assert psutil.Process(pod.running["engine"].process.pid).uids().real != 0
        require_alive(pod)
        require_verified(folder)
        scraping = only(build(folder, engines), "DaemonSet")["spec"]["template"]["metadata"]["annotations"]
        _, metrics = get(scraping["prometheus.io/port"], scraping["prometheus.io/path"])
        assert "llamacpp:requests_processing" in metric_names(metrics)

        pod.running["engine"].process.kill()
        pod.running["engine"].process.wait()
        assert not pod.passes("engine", "livenessProbe")
        pod.stop()
        pod.start()  # with no way to the Hub


@pytest.mark.usefixtures("faster_whisper", "piper")
def test_a_voice_assistant_serves_behind_the_gateway(pod_for, whisper, gguf, steady_voice, tmp_path):
    services = (f"--service=stt={whisper}", f"--service=llm={gguf}", f"--service=tts={steady_voice}")
    folder = export(tmp_path / "export", *services, *ONE_TURN, "--lan", "--lan-wyoming")
    with pod_for(folder) as pod:
        provide(pod, whisper, gguf, steady_voice, steady_voice.with_suffix(".onnx.json"))
        pod.start()
        require_assistant(pod, folder, tmp_path)


@pytest.mark.thorough
@pytest.mark.usefixtures("faster_whisper", "piper")
def test_a_voice_assistant_fetches_and_converts_its_speech_models(pod_for, gguf, tmp_path):
    models = ("stt=openai/whisper-tiny", f"llm={gguf}", "tts=piper-en_US-ljspeech-medium")
    services = (*(f"--service={model}" for model in models), "--set", "stt.engine=faster-whisper")
    folder = export(tmp_path / "export", *services, *ONE_TURN, "--lan", "--lan-wyoming")
    with pod_for(folder) as pod:
        provide(pod, gguf)
        pod.start(online=["stt-fetch", "tts-fetch"])
        require_assistant(pod, folder, tmp_path)
        pod.start()  # with no way to the Hub


def require_assistant(pod, folder, tmp_path):
    require_alive(pod)
    (tmp_path / "key").write_text(KEY)
    assert require_verified(folder, "--api-key-file", tmp_path / "key")["voice_to_voice_ms"]["p50"] > 0

    (endpoint,) = yaml.safe_load((folder / "prometheus/pod-monitor.yaml").read_text())["spec"][
        "podMetricsEndpoints"
    ]
    (port,) = [port for port in pod.spec["containers"][0]["ports"] if port["name"] == endpoint["port"]]
    assert get(port["containerPort"], endpoint["path"])[0] == 401
    assert "edge_tuner_requests" in metric_names(get(port["containerPort"], endpoint["path"], KEY)[1])
    with pytest.raises(ConnectionRefusedError):  # No engine can be reached past the key.
        get(8002, "/health")

    events = exchange(
        f"tcp://{OWN_ADDRESS}:10301", Synthesize("Turn on the kitchen lights."), until="audio-stop"
    )
    heard = transcribe(f"tcp://{OWN_ADDRESS}:10300", audio_of(events), events[0].data["rate"], language="en")
    assert "kitchen" in heard.data["text"].lower()
    assert pod.stop()["gateway"] == 0


@pytest.mark.thorough
@pytest.mark.usefixtures("inspected")
def test_vllm_serves_a_model_from_the_hub(pod_for, tmp_path):
    folder = export(tmp_path / "export", "--model", "HuggingFaceTB/SmolLM2-135M-Instruct", *BRIEF_CHAT)
    with pod_for(folder) as pod:
        pod.start(online=["fetch"])
        require_alive(pod)
        require_verified(folder)


@pytest.mark.thorough
@pytest.mark.usefixtures("ollama")
def test_ollama_has_its_model_once_its_start_up_probe_passes(pod_for, gguf, tmp_path):
    folder = export(tmp_path / "export", "--model", gguf, "--engine", "ollama", *BRIEF_CHAT)
    with pod_for(folder) as pod:
        provide(pod, gguf)
        pod.start()
        require_alive(pod)
        require_verified(folder)
