"""The Compose export as a file. `tests/real/test_compose.py` gives it to Compose itself, and runs it."""

import re
import stat
import subprocess

import yaml

from edge_tuner.hardware.power import power_mode
from edge_tuner.hardware.sysroot import Sysroot
from edge_tuner.storage.places import bundled
from tests.support.builders import cpu_device, write_device
from tests.support.processes import cli
from tests.support.services import CHAT_GGUF, VOICE
from tests.support.speech_models import write_voice

ASSISTANT = bundled("profiles/projects/voice-assistant.yaml")


def exported(folder, *options):
    """Returns the services of the export, and what the command said."""
    said = cli("export", *options, "--format", "compose", "-o", folder).stdout
    return yaml.safe_load((folder / "compose.yaml").read_text())["services"], said


def test_a_jetson_gets_nvidias_runtime_and_the_hosts_network(tmp_path):
    services, said = exported(tmp_path, ASSISTANT, "--device", "orin-nano")
    assert {service["network_mode"] for service in services.values()} == {"host"}
    assert [name for name, service in services.items() if "runtime" in service] == ["llm"]
    assert services["llm"]["environment"]["NVIDIA_VISIBLE_DEVICES"] == "all"
    assert "deploy" not in services["llm"]
    for name in ("stt", "llm", "tts"):
        assert {"cpuset", "mem_limit"} < set(services[name])
        assert (services[name]["restart"], services[name]["healthcheck"]["test"][0]) == (
            "unless-stopped",
            "CMD",
        )
    assert services["llm"]["depends_on"] == {
        "llm-fetch": {"condition": "service_completed_successfully"},
        "stt": {"condition": "service_healthy"},
    }
    assert "stt is also at tcp://127.0.0.1:10300" in said
    assert "tts is also at tcp://127.0.0.1:10301" in said


def test_other_gpus_are_requested_or_passed_as_files(tmp_path):
    services, _ = exported(tmp_path, "--model", CHAT_GGUF, "--device", "dgx-spark")
    (request,) = services["engine"]["deploy"]["resources"]["reservations"]["devices"]
    assert (request["driver"], request["capabilities"], services["engine"].get("runtime")) == (
        "nvidia",
        ["gpu"],
        None,
    )
    services, _ = exported(tmp_path, "--model", CHAT_GGUF, "--device", "strix-halo")
    assert services["engine"]["devices"] == ["/dev/dri:/dev/dri"]


def test_docker_desktop_publishes_only_the_front_and_only_as_far_as_asked(tmp_path):
    windows = write_device(tmp_path / "device.json", cpu_device(8, host_os="wsl2"))
    services, _ = exported(tmp_path / "d", ASSISTANT, "--device", windows, "--lan-wyoming")
    assert not any("network_mode" in service for service in services.values())
    published = {name: service["ports"] for name, service in services.items() if "ports" in service}
    assert published == {"gateway": ["127.0.0.1:8000:8000", "10300:10300", "10301:10301"]}
    assert "--attach=llm=http://llm:8002" in services["gateway"]["command"]

    services, _ = exported(tmp_path / "d", "--model", CHAT_GGUF, "--engine", "ollama", "--device", windows)
    assert services["engine"]["ports"] == ["127.0.0.1:8000:8000"]
    assert services["engine_setup"]["network_mode"] == "service:engine"


def test_one_voice_can_be_opened_to_home_assistant_with_no_gateway(tmp_path):
    services, said = exported(tmp_path, "--model", VOICE, "--device", "raspberry-pi-5", "--lan-wyoming")
    assert list(services) == ["volume", "fetch", "engine"]
    assert "tcp://0.0.0.0:10300" in services["engine"]["command"]
    assert "Wyoming has no keys" in said


def test_the_printed_commands_provide_the_files_and_make_a_private_key(tmp_path):
    voice = write_voice(tmp_path / "it's $mine/-v.onnx")
    voice.chmod(0o600)
    folder = tmp_path / "d"
    _, said = exported(folder, "--model", voice, "--device", "raspberry-pi-5", "--lan")
    commands = [line for line in said.splitlines() if line.startswith("  mkdir")]
    for _ in range(2):  # The second time changes nothing.
        for command in commands:
            subprocess.run(["sh", "-c", command], cwd=folder, check=True)
    copy = folder / "files/-v.onnx"
    assert (copy.read_bytes(), stat.S_IMODE(copy.stat().st_mode)) == (voice.read_bytes(), 0o644)
    assert sorted(path.name for path in copy.parent.iterdir()) == ["-v.onnx", "-v.onnx.json"]
    key = (folder / "secrets/api-key").read_text()
    assert (len(key.strip()), stat.S_IMODE((folder / "secrets").stat().st_mode)) == (48, 0o700)

    exported(folder, "--model", voice, "--device", "raspberry-pi-5", "--lan")
    subprocess.run(["sh", "-c", commands[-1]], cwd=folder, check=True)
    assert (folder / "secrets/api-key").read_text() == key


def test_a_change_to_a_mounted_file_alone_makes_compose_replace_its_container(tmp_path):
    options = ("--model", "qwen3-0.6b", "--device", "thor")
    before, _ = exported(tmp_path, *options, "--set", "enforce_eager_stage0=true")
    after, _ = exported(tmp_path, *options, "--set", "enforce_eager_stage0=false")
    assert before["engine"]["command"] == after["engine"]["command"]
    assert before["engine"]["labels"] != after["engine"]["labels"]
    assert before["fetch"] == after["fetch"]


def test_the_users_own_compose_file_is_left_alone_and_an_earlier_export_is_not(tmp_path):
    options = ("--model", write_voice(tmp_path / "v.onnx"), "--device", "raspberry-pi-5")
    own = tmp_path / "d/compose.yaml"
    own.parent.mkdir()
    own.write_text("name: house\nservices: {homeassistant: {image: ha}}\nnetworks: {}\n")
    refused = cli("export", *options, "--format", "compose", "-o", own.parent, status=2)
    assert "is not from an earlier export" in refused.stderr
    assert (list(own.parent.iterdir()), "homeassistant" in own.read_text()) == ([own], True)
    own.unlink()
    assert exported(own.parent, *options) == exported(own.parent, *options)


def test_a_file_whose_name_has_a_line_break_is_refused(tmp_path):
    voice = write_voice(tmp_path / "two\nlines.onnx")
    refused = cli("export", "--model", voice, "--format", "compose", "-o", tmp_path / "d", status=2)
    assert "control character" in refused.stderr
    assert not (tmp_path / "d").exists()


def test_an_update_to_an_engine_of_another_user_does_not_inherit_its_home(tmp_path):
    homes = {}
    for model in (CHAT_GGUF, "qwen3-0.6b", "qwen3-tts-0.6b"):
        services, _ = exported(tmp_path, "--model", model, "--device", "dgx-spark")
        engine = services["engine"]
        (home,) = [
            volume for volume in engine["volumes"] if volume["target"] == engine["environment"]["HOME"]
        ]
        homes[engine.get("user")] = home["source"]
    assert len(set(homes.values())) == len(homes) == 3


def test_the_gateway_can_read_a_jetsons_power_mode(tmp_path):
    def host_mounts(device):
        services, _ = exported(tmp_path / "d", ASSISTANT, "--device", device)
        return [volume for volume in services["gateway"]["volumes"] if volume["source"].startswith("/")]

    on_board = {
        "/var/lib/nvpmodel/status": "pmode:0001",
        "/etc/nvpmodel.conf": "< POWER_MODEL ID=1 NAME=25W >",
    }
    container = tmp_path / "container"
    for mount in host_mounts("orin-nano"):
        assert mount["read_only"]
        for path, text in on_board.items():
            if path.startswith(mount["source"]):
                seen = container / path.replace(mount["source"], mount["target"]).lstrip("/")
                seen.parent.mkdir(parents=True, exist_ok=True)
                seen.write_text(text)
    assert power_mode(Sysroot(container)) == "25W"
    assert host_mounts("raspberry-pi-5") == host_mounts("dgx-spark") == []


def test_a_gpu_image_of_faster_whisper_that_is_built_as_advised_uses_the_gpu(tmp_path):
    options = ("--model", "whisper-tiny", "--device", "nvidia-laptop-8gb")
    refused = cli("export", *options, "--format", "compose", "-o", tmp_path, status=2)
    image = re.search(r"Dockerfile.gpu\s+as\s+(\S+)", refused.stderr)[1]
    engine = exported(tmp_path, *options, "--image", image)[0]["engine"]
    assert (engine["image"], "cuda" in engine["command"], "deploy" in engine) == (image, True, True)
    assert engine["entrypoint"] == engine["healthcheck"]["test"][1:2] == ["/usr/src/.venv/bin/python3"]
