"""Models that only the laptop has, through a real sshd that cannot see the laptop's files."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from edge_tuner.app.project.models.far_models import find_far_model
from edge_tuner.machine.local import LocalMachine
from edge_tuner.models.hub.cache import cached_ggufs
from edge_tuner.schema.plan.unsent import Unsent
from tests.support.board import board
from tests.support.builders import TEXT, write_gguf
from tests.support.processes import cli, cli_json
from tests.support.publisher import GGUF, publisher

__all__ = ["board", "publisher"]


def copies_on(board):
    return {Path(copy["source"]).name: copy for copy in cli_json("models", "--device", board.address)["sent"]}


def test_a_model_and_its_draft_are_sent_on_request_and_the_project_keeps_its_paths(board, tmp_path):
    (folder := tmp_path / "my models").mkdir()
    model = write_gguf(folder / "model.gguf")
    draft = write_gguf(folder / "draft.gguf")
    project = tmp_path / "project.yaml"
    flags = "extra_flags=--model-draft draft.gguf"
    planned = cli("plan", "--device", board.address, "--model", model, "--set", flags, "--save", project)
    assert "must be sent to board" in planned.stdout
    assert "./my models/model.gguf" in project.read_text()
    for refused in (("run", project), ("export", project, "-o", tmp_path / "out")):
        said = cli(*refused, status=2).stderr
        assert all(words in said for words in ("model.gguf", "draft.gguf", "not on board", "--send"))

    sent = cli("export", project, "--send", "-o", tmp_path / "start.sh")
    assert "Sending model.gguf to board" in sent.stderr
    copies = copies_on(board)
    for original in (model, draft):
        assert Path(copies[original.name]["path"]).read_bytes() == original.read_bytes()
        assert copies[original.name]["path"] in (tmp_path / "start.sh").read_text()

    os.utime(draft, (1, 1))
    assert "has changed since it was sent to board" in cli("run", project, status=2).stderr
    cli("models", "--device", board.address, "--delete-sent", "model.gguf", cwd=folder)
    assert list(copies_on(board)) == ["draft.gguf"]
    assert not Path(copies["model.gguf"]["path"]).exists()


@pytest.mark.parametrize(("answer", "is_sent"), [("n", False), ("y", True)])
def test_a_terminal_is_asked(board, tmp_path, answer, is_sent):
    keyboard, terminal = os.openpty()
    os.write(keyboard, f"{answer}\n".encode())
    model = write_gguf(tmp_path / "model.gguf")
    command = [sys.executable, "-m", "edge_tuner", "run", "--device", board.address, "--model", model]
    command += ["--requests", "1", "--output-tokens", "1"]
    said = subprocess.run(command, stdin=terminal, capture_output=True, text=True)
    os.close(keyboard)
    os.close(terminal)
    assert "now? [y/N]" in said.stderr
    assert any(board.home.glob("sent/*/model.gguf")) == is_sent


def test_the_devices_own_file_comes_first_and_another_here_is_pointed_out(fake_ssh, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    there = write_gguf(fake_ssh.user_home / "model.gguf")
    (tmp_path / "model.gguf").write_bytes(b"another")
    planned = cli("plan", "--device", fake_ssh.address, "--model", "~/model.gguf", "--send")
    assert "The plan is for the one on board" in planned.stdout + planned.stderr
    assert not (fake_ssh.home / "sent").exists()

    there.unlink()
    write_gguf(tmp_path / "model.gguf")
    cli("plan", "--device", fake_ssh.address, "--model", "~/model.gguf", "--send")
    (tmp_path / "model.gguf").unlink()
    cli("plan", "--device", fake_ssh.address, "--model", "~/model.gguf")


def test_the_laptop_fetches_a_hub_model_for_a_device_with_no_internet(board, publisher, tmp_path):
    hub_id = "acme/unlisted-GGUF"  # The device would know a model of the catalogue without asking.
    publisher.model(hub_id, tmp_path / "published/gguf")
    options = ("--device", board.address, "--model", hub_id)
    said = cli("run", *options, status=2).stderr
    assert "This computer can fetch" in said
    assert "HF_HUB_OFFLINE" in said
    assert "must be sent" not in cli("plan", *options, "--send").stdout
    listed = cli_json("models", "--device", board.address)["models"]
    assert [model["label"] for model in listed if model["reference"] == f"{hub_id}:{GGUF}"] == [
        "in the cache"
    ]
    (copy,) = (board.folder / "hub-cache").rglob(GGUF)
    assert copy.read_bytes() == cached_ggufs(hub_id)[GGUF][0].read_bytes()


def test_a_workload_of_the_device_is_explained(fake_ssh):
    said = cli("run", "--device", fake_ssh.address, "--workload", "/data/trace.jsonl", status=2).stderr
    assert "Workloads are not read from the device" in said


def test_a_device_cannot_name_a_file_for_the_laptop_to_send(tmp_path, monkeypatch):
    machine = LocalMachine()
    asked_for = Unsent(source=str(tmp_path / "private"), title="model", size_bytes=1)
    answer = replace(machine.models.find(TEXT), unsent=asked_for)
    monkeypatch.setattr(machine.models, "find", lambda *_, **__: answer)
    assert find_far_model(machine, TEXT, "auto").unsent is None


def test_a_device_that_cannot_download_a_bundled_model_is_offered_the_laptops(board):
    said = cli("run", "--device", board.address, "--model", "qwen2.5-0.5b-instruct-q4_k_m", status=1).stderr
    assert "On board: Qwen/" in said
    assert "add --send" in said


def test_a_misspelt_name_is_not_blamed_on_a_device_with_no_internet(board, publisher):
    said = cli("plan", "--device", board.address, "--model", "acme/misspelt", status=2).stderr
    assert "On this computer: acme/misspelt is no folder, and Hugging Face refuses it" in said
