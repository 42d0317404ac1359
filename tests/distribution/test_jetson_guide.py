"""The Jetson guide's commands for the board itself, on the bundled Orin Nano and the stand-in for Docker."""

import os
import re
import shlex
from pathlib import Path

import pytest
from msgspec.structs import replace

from edge_tuner.results.folder import runs_folder
from edge_tuner.storage.devices import find_device, read_device
from tests.support.builders import write_gguf
from tests.support.containers import ARM_DIGEST, after, docker, require_namespaces
from tests.support.gateway import HELLO, serving
from tests.support.processes import cli
from tests.support.publisher import program, publisher

__all__ = ["docker", "publisher"]

GUIDE = Path(__file__).resolve().parents[2] / "docs/jetson.md"
IMAGE = f"ghcr.io/nvidia-ai-iot/llama_cpp@{ARM_DIGEST}"
BRIEFLY = ("--requests", "2", "--rate", "50", "--set", "turns=1", "--output-tokens", "2")


def guide_commands():
    on_the_board = GUIDE.read_text(encoding="utf-8").partition("\n## On the board itself")[2]
    lines = re.findall(r"^edge-tuner (.*)", on_the_board, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.fixture
def orin_nano(publisher, docker, tmp_path, monkeypatch):
    """The board has the cores of this machine, since `serve` checks them in a process of its own."""
    require_namespaces()
    board = replace(
        read_device(find_device("orin-nano")),
        system_release="JetPack 6 (Jetson Linux 36.4.3)",
        allowed_cpus=tuple(sorted(os.sched_getaffinity(0))),
    )
    for function in ("machine.parts.engines.probe", "machine.parts.hardware.probe"):
        monkeypatch.setattr(f"edge_tuner.{function}", lambda *_: board)
    docker.describe_host(jetpack=6)
    (tmp_path / "llama-server").write_bytes(program("fake_llama_server.py"))
    (tmp_path / "llama-server").chmod(0o755)
    (tmp_path / "qwen").mkdir()
    publisher.model("unsloth/Qwen3-1.7B-GGUF", write_gguf(tmp_path / "qwen/Qwen3-1.7B-Q4_K_M.gguf").parent)
    monkeypatch.chdir(tmp_path)


def test_the_guide_leads_from_a_new_board_to_a_model_that_is_served_on_the_gpu(orin_nano, docker, tmp_path):
    said = {}
    *commands, serve = guide_commands()
    for words in commands:
        if words[0] == "tune":  # It takes minutes, and has tests of its own.
            continue
        if words[0] == "compare":
            words[1:] = sorted(path.name for path in runs_folder().iterdir())
        done = cli(*words, *(BRIEFLY if words[0] == "run" else ()), input="y\n")
        said[words[0]] = done.stdout + done.stderr
    with serving(tmp_path / serve[1]) as served:
        assert served.ask("/v1/chat/completions", {"messages": HELLO, "max_tokens": 2}).status == 200

    assert re.search(r"Hardware class +jetson", said["probe"])
    assert "llama.cpp's container image" in said["setup"]
    assert f"llama.cpp: 9222 (test)\n  {IMAGE} with" in said["doctor"]
    assert "GPU stays unused" not in said["doctor"]
    assert "Simulated" not in said["run"]
    started = docker.last("run")
    assert (after(started, "llama-server"), after(started, "--runtime")) == ([IMAGE], ["nvidia"])
    assert after(started, "--n-gpu-layers") == ["3"]
    assert after(started, "--model") == [str(tmp_path / "kiosk/prepared/model/Qwen3-1.7B-Q4_K_M.gguf")]
    assert IMAGE in (tmp_path / "engine.sh").read_text()
