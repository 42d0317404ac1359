"""The gateway's Containerfile. No image can be built here, so its own commands run in a scratch folder."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from edge_tuner.deploy.description.model_files import PYTHON_IMAGE
from edge_tuner.deploy.private_copy.wheels import DevicePython, listed_wheels, wheels_for
from edge_tuner.kinds.images import UNPRIVILEGED
from tests.support.gateway import HELLO, export, serving
from tests.support.services import CHAT_GGUF

ROOT = Path(__file__).resolve().parents[2]
INSTALLED = "/opt/edge-tuner"


def instructions(name):
    text = (ROOT / "packaging/Containerfile").read_text().replace("\\\n", "")
    return re.findall(rf"^{name} (.*)$", text, re.MULTILINE)


def test_it_has_the_base_and_the_user_that_the_exports_count_on():
    assert instructions("ARG") == [f"BASE={PYTHON_IMAGE}"]
    assert instructions("USER") == [f"{UNPRIVILEGED.uid}:{UNPRIVILEGED.gid}"]


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_it_pins_a_wheel_of_every_library_for_both_processors_and_none_of_qt(machine):
    (program,) = re.findall(r"awk '([^']*)'", instructions("RUN")[1])
    lines = subprocess.check_output(
        ["awk", program, ROOT / "resources/device-wheels.txt"], text=True
    ).splitlines()
    pinned = set()
    for line in lines:
        pin, *hashes = line.split(" --hash=sha256:")
        requirement = Requirement(pin)
        pinned |= {(digest, str(requirement.marker or "").replace('"', "'")) for digest in hashes}
    assert pinned == {(wheel.sha256, wheel.marker) for wheel in listed_wheels()}
    minor = int(re.search(r"python:3\.(\d+)", PYTHON_IMAGE)[1])
    wheels = wheels_for(DevicePython("", (3, minor, 0), True, "linux", machine, "2.41"))  # Debian 13's glibc
    assert [wheel for wheel in wheels if re.match("pyside|pyqt", wheel.file_name, re.IGNORECASE)] == []


def copy_context(target):
    """Copies what the ignore file lets through."""
    target.mkdir()
    for name in re.findall(
        r"^!([\w.]+)$", (ROOT / "packaging/Containerfile.dockerignore").read_text(), re.MULTILINE
    ):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, target / name)
    return target


@pytest.mark.engines
@pytest.mark.thorough
@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["checkout", "wheel"])
def test_its_commands_install_a_gateway_that_serves(tmp_path, monkeypatch, server, source):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    context = copy_context(tmp_path / "checkout")
    if source == "wheel":
        building = [
            sys.executable,
            "-m",
            "pip",
            "wheel",
            "-q",
            "--no-deps",
            "-w",
            tmp_path / "wheel",
            context,
        ]
        subprocess.run(building, check=True)
    installed = tmp_path / "installed"
    for command in instructions("RUN"):
        here = command.replace(INSTALLED, str(installed)).replace("/source", str(tmp_path / source))
        subprocess.run(
            ["sh", "-c", re.sub(r"(?<!/)python3 ", f"{sys.executable} ", here)], cwd=tmp_path, check=True
        )
    assert not list(installed.glob("lib/*/site-packages/PySide6"))

    (program,) = json.loads(instructions("ENTRYPOINT")[0])
    folder = export(tmp_path / "d", "--device", "raspberry-pi-5", "--model", CHAT_GGUF)
    with serving(
        folder, "--attach", server.url, program=[installed / "bin" / program], cwd=tmp_path
    ) as served:
        assert (
            served.ask("/v1/chat/completions", {"messages": HELLO, "max_tokens": 2, "stream": True}).status
            == 200
        )
