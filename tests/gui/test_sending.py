"""Choosing a device's models, and sending it the laptop's, in the window."""

import os

import pytest

from edge_tuner.gui.dialogs.browsing.sending import SendDialog
from edge_tuner.gui.dialogs.browsing.sent_files import SentFilesDialog
from edge_tuner.schema.units import MIB
from tests.support.board import arrived_bytes, board
from tests.support.builders import write_gguf, write_tree
from tests.support.far_window import connect, wait
from tests.support.window import click, click_text, drop, pick, said

__all__ = ["board"]


@pytest.fixture
def far_window(qtbot, open_app, board):
    window = open_app()
    connect(qtbot, window, board)
    window.document.choose_engine("auto")
    wait(qtbot, lambda: window.document.project.engine == "auto")
    window.document.history.clear()
    return window


def entries(window, submenu=""):
    picker = window.top_bar.model
    picker.menu().aboutToShow.emit()
    menu = picker.submenus[submenu] if submenu else picker.menu()
    return {action.text().partition("\t")[0]: action for action in menu.actions()}


def test_a_dropped_model_is_sent_across_a_cut_listed_and_deleted(qtbot, far_window, board, answers, tmp_path):
    window = far_window
    document = window.document
    os.truncate(model := write_gguf(tmp_path / "<b>model.gguf"), 8 * MIB)
    drop(window, model)
    wait(qtbot, lambda: "must be sent to board" in window.top_bar.verdict.text())
    click(window.top_bar.run)
    assert said(window.notice_area) == "<b>model.gguf (8 MiB) is on this computer, and not on board."

    board.network.round_trip_s = 0.2
    click_text(window.notice_area, "Send to board (8 MiB)")
    dialog = window.findChild(SendDialog)
    wait(qtbot, lambda: arrived_bytes(board))
    board.cut()
    wait(qtbot, dialog.resume.isVisible)
    assert "is kept" in said(dialog.notice_area)
    board.network.round_trip_s = 0
    board.restore()
    document.whole.host.machine.connect()
    click(dialog.resume)
    wait(qtbot, lambda: document.setup.weights_here and not window.findChild(SendDialog))
    assert document.project.model == str(model)
    assert document.setup.plan.model.location.startswith(str(board.home))
    assert document.history.count() == 1
    wait(qtbot, lambda: model.name in entries(window, "Sent from this computer"))
    assert not entries(window)["Send this model to board"].isEnabled()

    entries(window)["Files sent to board…"].trigger()
    files = window.findChild(SentFilesDialog)
    wait(qtbot, files.table.rowCount)
    files.table.selectRow(0)
    answers.append("Delete")
    click(files.delete)
    wait(qtbot, lambda: document.setup.resolved.unsent and not files.table.rowCount())
    assert model.exists()


def test_cancelling_keeps_what_has_arrived(qtbot, far_window, board, answers, tmp_path):
    window = far_window
    os.truncate(model := write_gguf(tmp_path / "model.gguf"), 8 * MIB)
    answers.append(model)
    pick(qtbot, window, window.top_bar.model, "From this computer")
    board.network.round_trip_s = 0.2
    entries(window)["Send this model to board"].trigger()
    wait(qtbot, lambda: arrived_bytes(board))
    click(window.findChild(SendDialog).cancel)
    wait(qtbot, lambda: window.document.setup.resolved.unsent[0].arrived_bytes)
    assert "board has only" in window.top_bar.verdict.toolTip()
    assert not list(board.home.rglob("model.gguf"))


def test_the_menu_lists_the_cache_of_the_projects_machine(qtbot, far_window, board, tmp_path):
    for top, owner in ((board.folder, "device"), (tmp_path, "laptop")):
        repository = top / f"hub-cache/models--{owner}--tiny"
        write_tree(repository, {"refs/main": "abc", "snapshots/abc/README": ""})
        write_gguf(repository / "snapshots/abc/m.gguf")
    cache = "In the Hugging Face cache"
    for device, owner in ((board.address, "device"), ("this-machine", "laptop")):
        far_window.document.choose(device, device=device)
        wait(qtbot, lambda device=device: far_window.document.whole.host.device_name == device)
        wait(qtbot, lambda owner=owner: list(entries(far_window, cache)) == [f"{owner}/tiny:m.gguf"])
    assert "From this computer…" not in entries(far_window)
