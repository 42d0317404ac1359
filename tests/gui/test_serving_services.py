"""Exporting and serving several services from the window."""

import socket

import openai
import pytest
from wyoming.tts import Synthesize

from edge_tuner.deploy.folder import read_deployment
from edge_tuner.gui.dialogs.serving import ServeDialog
from edge_tuner.results.folder import runs_folder
from edge_tuner.results.stored import open_run
from tests.support.gateway import HELLO
from tests.support.pipelines import scripted_assistant
from tests.support.processes import cli, cli_json
from tests.support.window import PATIENCE_MS, click, click_text, export, said
from tests.support.wyoming_client import audio_of, exchange


@pytest.fixture
def window(qtbot, open_app, tmp_path):
    with scripted_assistant() as servers:
        cli("plan", *servers.options("llm", "tts"), "--save", path := tmp_path / "assistant.edgetuner")
        window = open_app(path)
        qtbot.waitUntil(lambda: window.document.services is not None, timeout=PATIENCE_MS)
        yield window


def test_the_export_button_writes_all_services(qtbot, window, answers, tmp_path):
    assert window.top_bar.export.text() == "Export deployment"
    answers.append(tmp_path / "out")
    export(qtbot, window)
    assert list(read_deployment(tmp_path / "out").services) == ["llm", "tts"]


def test_the_window_serves_all_services_and_records_each(qtbot, window):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    window.go_to("Run")
    click(window.run_page.session.serve)
    dialog = window.findChild(ServeDialog)
    dialog.port.setValue(0)
    assert not dialog.wyoming_port.isVisible()
    dialog.wyoming.setChecked(True)
    dialog.wyoming_port.setValue(port)
    dialog.wyoming_host.setText("0.0.0.0")
    assert "no keys" in dialog.wyoming_note.text()
    dialog.wyoming_host.setText("127.0.0.1")
    assert dialog.wyoming_note.text() == f"tts is at port {port}."
    click_text(dialog, "Serve")
    qtbot.waitUntil(lambda: "Serving at" in said(window.run_page.notice_area), timeout=PATIENCE_MS)

    with openai.OpenAI(base_url=window.runner.live.replay.url, api_key="none") as client:
        assert list(client.chat.completions.create(model="llm", messages=HELLO, stream=True))
    assert audio_of(exchange(f"tcp://127.0.0.1:{port}", Synthesize("Hello"), until="audio-stop"))
    window.runner.stop()
    qtbot.waitUntil(lambda: not window.runner.running, timeout=PATIENCE_MS)
    [folder] = runs_folder().iterdir()
    info = open_run(folder).info
    assert (info.state, info.summary.requests.completed) == ("finished", 2)
    assert [own.requests.completed for own in info.summary.services.values()] == [1, 1]
    assert "cannot be repeated as a whole" in cli("run", folder, status=2).stderr
    assert cli_json("run", folder / "services/tts")["requests"]["completed"] == 1
