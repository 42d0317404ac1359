"""Use-case tests on both machines: this one, and a far one that the pool has connected to."""

from pathlib import Path
from typing import NamedTuple

import pytest

from edge_tuner.app.machines.pool import allow_host, machine_for
from edge_tuner.machine.machine import Machine
from edge_tuner.schema.project.project import THIS_MACHINE


class Place(NamedTuple):
    """A machine, with what a test needs to put things on it."""

    device: str  # as a project or `--device` names it
    home: Path  # its EDGE_TUNER_HOME
    user_home: Path  # its ~
    ollama_models: Path

    @property
    def machine(self) -> Machine:
        allow_host(self.device)
        return machine_for(self.device)


@pytest.fixture(params=["local", "far"])
def place(request, home, tmp_path, monkeypatch):
    """The two machines have different homes, so a use case that looks on the wrong one finds nothing."""
    user_home = tmp_path / "user"
    user_home.mkdir()
    monkeypatch.setenv("HOME", str(user_home))
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "ollama-models"))
    if request.param == "local":
        return Place(THIS_MACHINE, home, user_home, tmp_path / "ollama-models")
    far = request.getfixturevalue("fake_ssh")
    return Place(far.address, far.home, far.user_home, far.folder / "ollama-models")
