"""The dialog that browses a far machine's folders."""

import os

import pytest
from PySide6.QtCore import Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from edge_tuner.gui.dialogs.browsing.browser import FolderBrowser
from edge_tuner.gui.dialogs.browsing.choosing import choose_file_on
from edge_tuner.machine import folders
from edge_tuner.machine.local import LOCAL
from tests.support.builders import write_tree
from tests.support.window import PATIENCE_MS, click, click_text, no_widget_leaks, said

FILTERS = "GGUF files (*.gguf);;All files (*)"
FILES = {"models/<b>big & odd.gguf": "x" * 2048, "models/notes.txt": "", ".cache/a": "", "Zoo/a": ""}


@pytest.fixture
def browse(qtbot):
    opened = []

    def browse(machine, folder="~", **options):
        opened.append(browser := FolderBrowser(None, machine, "Choose", **options))
        with qtbot.waitActive(browser):
            browser.show()
            browser.activateWindow()
        browser.begin_at(str(folder))
        settle(qtbot, browser)
        return browser

    with no_widget_leaks():
        yield browse
        for browser in opened:
            browser.deleteLater()


def settle(qtbot, browser):
    qtbot.waitUntil(lambda: not browser.is_reading, timeout=PATIENCE_MS)


def press(qtbot, browser, *keys, modifier=Qt.KeyboardModifier.NoModifier):
    for key in keys:
        QTest.keyClick(browser.focusWidget(), key, modifier)
        settle(qtbot, browser)


def type_path(qtbot, browser, text):
    press(qtbot, browser, Qt.Key.Key_L, modifier=Qt.KeyboardModifier.ControlModifier)
    QTest.keyClicks(browser.path, text)
    press(qtbot, browser, Qt.Key.Key_Return)


def shown(browser):
    table = browser.table
    return {table.item(row, 0).text(): table.item(row, 1).text() for row in range(table.rowCount())}


def test_the_keyboard_finds_a_file_of_the_device_across_a_cut(qtbot, browse, fake_ssh):
    write_tree(fake_ssh.user_home, FILES)
    machine = fake_ssh.connect()
    browser = browse(machine, "~/gone", filters=FILTERS)
    assert list(shown(browser)) == ["models", "Zoo"]
    press(qtbot, browser, Qt.Key.Key_H, modifier=Qt.KeyboardModifier.ControlModifier)
    assert list(shown(browser)) == [".cache", "models", "Zoo"]
    press(qtbot, browser, Qt.Key.Key_Z, Qt.Key.Key_Return, Qt.Key.Key_Backspace, Qt.Key.Key_Up)

    fake_ssh.cut()
    press(qtbot, browser, Qt.Key.Key_Return)
    assert "board" in said(browser.notice_area)
    assert "models" in shown(browser)
    fake_ssh.restore()
    machine.connect()
    click_text(browser, "Try again")
    settle(qtbot, browser)

    assert shown(browser) == {"<b>big & odd.gguf": "2 KiB"}
    browser.filter.setCurrentIndex(1)
    settle(qtbot, browser)
    assert "notes.txt" in shown(browser)
    press(qtbot, browser, Qt.Key.Key_Return)
    assert browser.chosen == str(fake_ssh.user_home / "models/<b>big & odd.gguf")
    assert not browser.isVisible()


def test_a_typed_path_is_opened_chosen_or_refused(qtbot, browse, tmp_path):
    write_tree(tmp_path, FILES)
    (tmp_path / "loop").symlink_to("loop")
    browser = browse(LOCAL, tmp_path, filters=FILTERS)
    for typed, problem in (("nowhere", "There is no file or folder"), ("loop", "cannot be read")):
        type_path(qtbot, browser, typed)
        assert problem in said(browser.notice_area)
        assert browser.path.text() == typed
    type_path(qtbot, browser, "Zoo/../models/")
    assert browser.path.text() == str(tmp_path / "models")
    type_path(qtbot, browser, "notes.txt")
    assert browser.chosen == str(tmp_path / "models/notes.txt")


@pytest.mark.parametrize(("row", "chosen"), [(None, ""), (1, "Zoo")])
def test_a_folder_is_the_selected_one_or_else_the_open_one(browse, tmp_path, row, chosen):
    write_tree(tmp_path / "top", FILES)
    browser = browse(LOCAL, tmp_path / "top", wants_folder=True)
    if row:
        browser.table.selectRow(row)
    click(browser.choose)
    assert browser.chosen == str(tmp_path / "top" / chosen)


def test_a_huge_folder_is_cut_short_and_odd_entries_are_passed_over(browse, tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "MOST_ENTRIES", 3)
    write_tree(top := tmp_path / "top", {"z/a": "", "a": "", "b": "", "c": "", os.fsdecode(b"\xe9"): ""})
    (top / "broken").symlink_to("nowhere")
    os.mkfifo(top / "a-pipe")
    browser = browse(LOCAL, top)
    assert list(shown(browser)) == ["z", "a", "b"]
    assert browser.status.text() == "The first 3 of 4 are shown. Type the path of any other."


def test_only_a_far_machine_gets_this_dialog(qtbot, answers, fake_ssh):
    answers.append("/here.gguf")
    with no_widget_leaks():
        assert choose_file_on(None, LOCAL, "Choose") == "/here.gguf"
        QTimer.singleShot(0, lambda: QApplication.activeModalWidget().reject())
        assert choose_file_on(None, fake_ssh.machine(), "Choose") is None
