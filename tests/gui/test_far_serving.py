"""Installing, attaching, the Playground and serving, in a window whose project is on a device over SSH."""

import openai
import pytest
from PySide6.QtWidgets import QApplication

from edge_tuner.gui.dialogs.installing import InstallDialog, open_installer
from edge_tuner.gui.dialogs.serving import ServeDialog
from edge_tuner.storage.settings import change_settings
from tests.gui.test_installing import advance, shown, wait_until_offered
from tests.support.audio import write_tone
from tests.support.far_window import connect, wait
from tests.support.gateway import HELLO
from tests.support.pipelines import scripted_assistant
from tests.support.publisher import far_publisher
from tests.support.window import PATIENCE_MS, click, click_text, command, said

__all__ = ["far_publisher"]

TASKS = {"stt": "transcribe", "llm": "chat", "tts": "speak"}


def test_the_dialog_installs_on_the_device_and_puts_the_project_on_that(
    qtbot, far_publisher, fake_ssh, window
):
    connect(qtbot, window, fake_ssh)
    open_installer(window, window.document)
    dialog = window.findChild(InstallDialog)
    assert dialog.windowTitle() == "Install an engine on board"
    wait_until_offered(qtbot, dialog, "Look up sizes")
    advance(qtbot, dialog, "Install")
    assert f"in {fake_ssh.home}/engines" in shown(dialog)
    advance(qtbot, dialog, "Done")
    setup = window.document.setup
    assert (setup.project.device, setup.starts_real_engines) == (fake_ssh.address, True)
    assert setup.project.model.startswith(str(fake_ssh.home))


@pytest.fixture
def far_assistant(qtbot, open_app, fake_ssh, tmp_path):
    """A window whose device is attached to three scripted servers."""
    with scripted_assistant() as servers:
        lines = ["format: 2", f"device: {fake_ssh.address}", "pipeline: [stt, llm, tts]", "services:"]
        urls = {name: getattr(servers, name).url for name in TASKS}
        for name, task in TASKS.items():
            lines.append(
                f"  {name}: {{model: any, engine: attached, task: {task}, endpoints: ['{urls[name]}']}}"
            )
        (path := tmp_path / "assistant.edgetuner").write_text("\n".join(lines))
        servers_there = tuple(f"{url} on {fake_ssh.address}" for url in urls.values())
        change_settings(trusted_hosts=(fake_ssh.address,), trusted_endpoints=servers_there)
        window = open_app(path)
        wait(qtbot, lambda: window.document.services and window.runner.machine.address == fake_ssh.address)
        yield window


def test_a_recording_from_here_gets_its_answer_there_and_the_gateway_is_forwarded(
    qtbot, far_assistant, fake_ssh, answers, tmp_path
):
    window = far_assistant
    window.go_to("Playground")
    talk = window.playground_page.view
    answers.append(write_tone(tmp_path / "take.wav"))
    with qtbot.waitSignal(window.runner.answered, timeout=PATIENCE_MS):
        click(talk.composer.picker)
    (turn,) = talk.transcript.turns
    assert (turn.said.text.toPlainText(), turn.audio.wav[:4]) == ("turn on the lights", b"RIFF")

    window.go_to("Run")
    click(window.run_page.session.serve)
    dialog = window.findChild(ServeDialog)
    for address, is_forwarded in (("0.0.0.0", False), ("127.0.0.1", True)):
        dialog.host.setText(address)
        assert (dialog.forward.isVisible(), dialog.forward.isChecked()) == (True, is_forwarded)
    dialog.port.setValue(0)
    click_text(dialog, "Serve")
    wait(qtbot, lambda: "forwarded from board" in said(window.run_page.notice_area))
    with openai.OpenAI(base_url=window.runner.live.replay.url, api_key="none") as client:
        assert list(client.chat.completions.create(model="llm", messages=HELLO, stream=True))
    window.runner.stop()
    wait(qtbot, lambda: not window.runner.running)
    assert window.runner.live.ended.run.summary.requests.completed == 1

    command(window, "Copy diagnostics")
    wait(qtbot, lambda: "on the clipboard" in said(window.notice_area))
    ours, _, theirs = QApplication.clipboard().text().partition("The end of the session log of board:")
    assert "Machine: board, over SSH" in ours
    assert "ended as finished" in theirs
