"""Container images in the window."""

import pytest

from edge_tuner.gui.dialogs.installing import InstallDialog, open_installer
from edge_tuner.storage.devices import find_device, read_device
from tests.gui.test_installing import advance, shown, wait_until_offered
from tests.support.builders import write_gguf
from tests.support.containers import docker
from tests.support.publisher import program, publisher
from tests.support.window import PATIENCE_MS, pick

__all__ = ["docker", "publisher"]


@pytest.fixture
def on_orin_nano(publisher, docker, tmp_path, monkeypatch):
    board = read_device(find_device("orin-nano"))
    monkeypatch.setattr("edge_tuner.machine.parts.engines.probe", lambda *_: board)
    (tmp_path / "llama-server").write_bytes(program("fake_llama_server.py"))
    (tmp_path / "llama-server").chmod(0o755)


def test_the_dialog_puts_an_orin_nano_on_llamacpp_in_its_container(qtbot, on_orin_nano, open_app):
    window = open_app()
    open_installer(window, window.document)
    dialog = window.findChild(InstallDialog)
    wait_until_offered(qtbot, dialog, "Look up sizes")
    assert "llama.cpp in a container for Jetsons: asks ghcr.io" in shown(dialog)
    advance(qtbot, dialog, "Install")
    advance(qtbot, dialog, "Done")
    plan = window.document.setup.plan
    assert plan.image.startswith("ghcr.io/nvidia-ai-iot/llama_cpp@sha256:")
    assert plan.first_stage.gpu_layers == plan.model.all_layers


def test_a_gguf_file_does_not_take_over_the_image_of_a_vllm_project(qtbot, window, answers, tmp_path):
    window.document.choose("the image", image="acme/engine")
    qtbot.waitUntil(lambda: window.document.project.image == "acme/engine", timeout=PATIENCE_MS)
    answers.append(write_gguf(tmp_path / "small.gguf"))
    pick(qtbot, window, window.top_bar.model, "From a GGUF file")
    assert (window.document.setup.kind.name, window.document.project.image) == ("llamacpp", "")
