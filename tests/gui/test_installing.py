"""The dialog that installs an engine, against a loopback publisher."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLabel

from edge_tuner.engines.installing.table import STARTERS
from edge_tuner.gui.dialogs.installing import InstallDialog, open_installer
from edge_tuner.kinds.llamacpp.kind import TESTED_BUILD
from tests.support.builders import write_gguf
from tests.support.publisher import GGUF, RELEASE, contents, publisher
from tests.support.window import PATIENCE_MS, click, click_text, said

__all__ = ["publisher"]


@pytest.fixture
def window(publisher, open_app):
    return open_app()


@pytest.fixture
def dialog(qtbot, window):
    open_installer(window, window.document)
    dialog = window.findChild(InstallDialog)
    wait_until_offered(qtbot, dialog, "Look up sizes")
    return dialog


def advance(qtbot, dialog, to):
    click(dialog.proceed)
    wait_until_offered(qtbot, dialog, to)


def wait_until_offered(qtbot, dialog, action):
    qtbot.waitUntil(dialog.proceed.isEnabled, timeout=PATIENCE_MS)
    assert dialog.proceed.text() == action, said(dialog.notice_area)


def shown(dialog):
    return "\n".join(label.text() for label in dialog.findChildren(QLabel) if label.isVisibleTo(dialog))


def test_an_engine_is_installed_used_by_this_window_and_the_next_and_removed(
    qtbot, publisher, window, dialog, open_app, answers, home
):
    assert "llama.cpp from its own release: asks 127.0.0.1" in shown(dialog)
    assert not publisher.asked
    advance(qtbot, dialog, "Install")
    assert "from ggml-org/llama.cpp, at 127.0.0.1" in shown(dialog)
    assert "SmolLM2-360M-Instruct-GGUF (" in shown(dialog)
    assert not publisher.downloaded
    advance(qtbot, dialog, "Done")
    for opened in (window, open_app()):
        setup = opened.document.setup
        assert (setup.engine_name, setup.starts_real_engines) == ("llamacpp", True)
        assert setup.project.model.endswith(GGUF)
    answers.append(True)
    click(dialog.remove)
    wait_until_offered(qtbot, dialog, "Install again…")
    assert not contents(home)
    assert window.document.setup.engine_name == "simulated"


def test_a_fall_back_is_explained_and_a_missing_starter_model_can_be_replaced(
    qtbot, publisher, window, dialog, answers, tmp_path
):
    publisher.faults |= {f"b{TESTED_BUILD}": 403, "/tree/main": 403}
    advance(qtbot, dialog, "Install")
    assert dialog.routes.currentText() == "llama.cpp from conda-forge"
    assert "own release is not available. 127.0.0.1 answered HTTP 403" in said(dialog.notice_area)
    assert "The starter model cannot be fetched" in said(dialog.notice_area)
    advance(qtbot, dialog, "Choose a model file…")
    assert STARTERS["llamacpp"].page in said(dialog.notice_area)
    answers.append(own := write_gguf(tmp_path / "own.gguf"))
    advance(qtbot, dialog, "Done")
    assert window.document.project.model == str(own)


def test_escape_cancels_a_download_and_a_failed_one_offers_the_next_route(qtbot, publisher, dialog, home):
    publisher.faults[RELEASE] = "stalled"
    advance(qtbot, dialog, "Install")
    click(dialog.proceed)
    qtbot.waitUntil(lambda: dialog.status.text().startswith("Downloading llama.cpp: "), timeout=PATIENCE_MS)
    QTest.keyClick(dialog, Qt.Key.Key_Escape)
    wait_until_offered(qtbot, dialog, "Install")
    assert (said(dialog.notice_area), contents(home)) == ("It was cancelled. Nothing was changed.", [])
    publisher.faults[RELEASE] = "altered"
    advance(qtbot, dialog, "Install")
    assert "does not match its published hash" in said(dialog.notice_area)
    click_text(dialog, "Try llama.cpp from conda-forge")
    assert (dialog.routes.currentText(), dialog.proceed.text()) == (
        "llama.cpp from conda-forge",
        "Look up sizes",
    )
