"""Sets up the stand-in for Docker, and reads the lines that it was given."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from tests.support.processes import json_lines, write_fake_docker

# Each process of tests has its own, or one's container would keep another's image from being removed.
ARM_DIGEST = f"sha256:{'a' * 56}{os.getpid():08x}"


@cache
def _can_make_namespaces():
    script = Path(__file__).with_name("fake_container.py")
    return subprocess.run([sys.executable, script], capture_output=True).returncode == 0


def require_namespaces():
    if not _can_make_namespaces():
        pytest.skip("needs a mount namespace")


class Docker:
    """The stand-in for Docker in one folder, as the `docker` fixture gives it. Commands find it."""

    def __init__(self, folder):
        self.folder = folder
        self.program = write_fake_docker(folder)
        manifest = [self._entry("amd64", f"sha256:{'f' * 64}"), self._entry("arm64", ARM_DIGEST)]
        (folder / "manifest.json").write_text(json.dumps(manifest))

    @staticmethod
    def _entry(architecture, digest):
        layers = [{"digest": f"sha256:{letter * 64}", "size": 1000} for letter in "bc"]
        described = {"digest": digest, "platform": {"architecture": architecture}}
        return {"Descriptor": described, "OCIManifest": {"layers": layers}}

    def describe_host(self, **facts):
        (self.folder / "docker-host.json").write_text(json.dumps(facts))

    def calls(self):
        return json_lines(self.folder / "docker.jsonl")

    def last(self, command):
        return [call for call in self.calls() if call[0] == command][-1]

    def images(self):
        """Returns the tags of each image that was pulled."""
        return [path.read_text().split() for path in self.folder.glob("*.image")]


@pytest.fixture
def docker(tmp_path, monkeypatch, home):
    docker = Docker(tmp_path)
    monkeypatch.setenv("EDGE_TUNER_DOCKER", str(docker.program))
    return docker


def after(words, flag):
    """Returns the value of every use of a flag."""
    return [words[index + 1] for index, word in enumerate(words) if word == flag]
