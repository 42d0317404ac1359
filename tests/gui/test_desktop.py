import json
import re
import shutil

import pytest
import yaml
from PySide6.QtCore import QRect, Qt, QUrl
from PySide6.QtGui import QAccessible
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QApplication,
    QDialog,
    QFileDialog,
    QLabel,
    QMenu,
    QPushButton,
    QSplitter,
    QWidget,
)

from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.dialogs.attaching import AttachDialog
from edge_tuner.gui.dialogs.manual import manual_pages
from edge_tuner.gui.dialogs.serving import ServeDialog
from edge_tuner.gui.pages.device.profile_dialog import ProfileDialog
from edge_tuner.gui.pages.run.columns_dialog import ColumnsDialog
from edge_tuner.gui.pages.table import PAGES
from edge_tuner.gui.widgets.notices import Notice
from edge_tuner.storage.devices import bundled_devices
from edge_tuner.storage.window_state import read_state, state_path
from tests.support.builders import write_checkpoint, write_gguf
from tests.support.window import command, drop, run_to_the_end, said, type_into

CONTROL = Qt.KeyboardModifier.ControlModifier


def project_file(folder, name="kiosk.edgetuner"):
    (folder / name).write_text("model: qwen3-0.6b")
    return folder / name


def test_no_two_commands_share_a_mnemonic_or_a_shortcut(window):
    menus = [window.menus, *window.menus.findChildren(QMenu)]
    for menu in menus:
        if menu is window.menus or menu.menuAction() in window.menus.actions():
            letters = [re.search("&(.)", item.text())[1].lower() for item in menu.actions() if item.text()]
            assert len(letters) == len(set(letters)) > 1
    keys = [key.toString() for menu in menus for action in menu.actions() for key in action.shortcuts()]
    assert len(keys) == len(set(keys)) > 15


def test_a_project_is_saved_with_its_own_suffix_and_a_yaml_one_keeps_its_name(window, answers, tmp_path):
    answers += [tmp_path / "kiosk", tmp_path / "old.yaml"]
    window.document.edit(engines=4)
    assert window.isWindowModified()
    QTest.keyClick(window, Qt.Key.Key_S, CONTROL)
    assert yaml.safe_load((tmp_path / "kiosk.edgetuner").read_text())["tuning"]["engines"] == 4
    assert not window.isWindowModified()
    command(window, "Save as")
    window.document.edit(engines=3)
    command(window, "^Save$")
    assert yaml.safe_load((tmp_path / "old.yaml").read_text())["tuning"]["engines"] == 3


def test_a_recent_project_opens_only_after_the_question_about_changes(qtbot, open_app, answers, tmp_path):
    first = open_app(project_file(tmp_path, "R&D.edgetuner"))
    qtbot.waitUntil(lambda: first.document.path is not None)
    window = open_app()
    window.document.edit(engines=3)
    answers.append(None)
    command(window, "RD.edgetuner")
    qtbot.waitUntil(lambda: not answers)
    assert (window.document.path, window.document.modified) == (None, True)
    answers.append("Discard")
    command(window, "RD.edgetuner")
    qtbot.waitUntil(lambda: window.top_bar.model.value == "Qwen3-0.6B")
    command(window, "Clear this list")
    assert not read_state().recent


def test_each_kind_of_thing_can_be_dropped(qtbot, window, answers, tmp_path):
    document = window.document
    (trace := tmp_path / "trace.csv").write_text("timestamp,input_tokens,output_tokens\n0,8,2\n0.1,8,2\n")
    field = window.plan_page.split.form.rows["engines"].editor
    drop(window, trace, at=field.mapTo(window, field.rect().center()))
    qtbot.waitUntil(lambda: document.project.workload.source == str(trace))
    assert window.run_page.isVisible()
    run_to_the_end(qtbot, window)
    drop(window, shutil.copytree(window.runner.live.ended.folder, tmp_path / "copied"))
    qtbot.waitUntil(lambda: "stored run copied" in said(window.run_page.notice_area))
    for model in (write_gguf(tmp_path / "small.gguf"), write_checkpoint(tmp_path / "mine")):
        drop(window, model)
        qtbot.waitUntil(lambda model=model: window.top_bar.model.value == model.stem)
    drop(window, next(path for name, path in bundled_devices().items() if "orin" in name))
    qtbot.waitUntil(lambda: "Orin" in window.top_bar.device.value)
    answers.append("Discard")
    drop(window, project_file(tmp_path))
    qtbot.waitUntil(lambda: document.path == tmp_path / "kiosk.edgetuner")


def test_a_drop_that_cannot_be_opened_says_why_and_changes_nothing(qtbot, window, tmp_path):
    (tmp_path / "cat.png").write_bytes(b"\x89PNG\0\0")
    for things, words in (
        ([tmp_path / "cat.png"], "cat.png is not something that can be opened"),
        ([tmp_path / "cat.png", tmp_path], "one at a time"),
        (["https://example.invalid/model"], "a link"),
    ):
        drop(window, *things)
        qtbot.waitUntil(lambda words=words: words in said(window.notice_area))
    assert not window.document.modified


def test_the_layout_is_as_it_was_left_but_on_the_screen(qtbot, open_app):
    window = open_app()
    command(window, "4  Run")
    splitter = window.run_page.findChild(QSplitter)
    splitter.setOpaqueResize(False)  # part of its state, and needs no run
    splitter.splitterMoved.emit(200, 1)
    window.setGeometry(QRect(9000, 9000, 1100, 640))
    assert window.close()
    window = open_app()
    assert window.run_page.isVisible()
    assert not window.run_page.findChild(QSplitter).opaqueResize()
    assert window.height() == 640
    assert window.screen().geometry().contains(window.geometry().topLeft())


@pytest.mark.parametrize(
    "content",
    [b"\0\xff", b'{"page": 3}', b'{"page": "Gone", "geometry": "AAAA", "splitters": {"run": "AAAA"}}'],
)
def test_a_damaged_state_file_is_harmless(open_app, home, content):
    home.mkdir()
    state_path().write_bytes(content)
    window = open_app()
    assert (window.plan_page.isVisible(), window.size().toTuple()) == (True, (1280, 720))
    assert not window.notice_area.notices
    assert window.close()
    assert json.loads(state_path().read_text())["page"] == "Plan"


def test_a_file_dialog_starts_where_it_last_was(window, tmp_path, monkeypatch):
    starts, folders = [], [tmp_path / "models", tmp_path / "traces", tmp_path / "models"]

    def choose(_parent, _title, start, _kinds):
        starts.append(start)
        folders[len(starts) - 1].mkdir(exist_ok=True)
        return str(folders[len(starts) - 1] / "file"), ""

    monkeypatch.setattr(QFileDialog, "getOpenFileName", choose)
    for title in ("Model", "Trace", "Model"):
        questions.choose_file(window, title)
    assert starts[1:] == [str(tmp_path / "models")] * 2


def controls_of(parent):
    return [
        control
        for control in parent.findChildren(QWidget)
        if control.focusPolicy() != Qt.FocusPolicy.NoFocus
        and not (control.focusProxy() or control.isWindow() or isinstance(control, QLabel))
        and control.window().windowType()
        != Qt.WindowType.Popup  # the list of a combo box, which has the name
    ]


def test_every_control_has_an_accessible_name(qtbot, window):
    window.document.edit(requests=2, rate=50, output_tokens=2)
    run_to_the_end(qtbot, window)
    for title in PAGES:
        window.go_to(title)
    window.playground_page.view.composer.text.setPlainText("Hello")
    window.playground_page.view.composer.send.click()
    ServeDialog(window, window.document)
    AttachDialog(window, window.document)
    ProfileDialog(window, window.document.setup.host.device)
    ColumnsDialog(window, ["when", "size"])
    for text in ("Manual", "Show the log", "About"):
        command(window, text)
    controls = controls_of(window)
    names = {
        control: QAccessible.queryAccessibleInterface(control).text(QAccessible.Text.Name)
        for control in controls
    }
    unnamed = [
        f"{type(control).__name__} in {type(control.parent()).__name__}"
        for control, name in names.items()
        if not re.search(r"\w", control.accessibleName() or (name if hasattr(control, "isChecked") else ""))
    ]
    assert len(controls) > 150
    assert not unnamed, ", ".join(unnamed)
    for dialog in window.findChildren(QDialog):
        dialog.close()


@pytest.mark.parametrize("title", PAGES)
def test_tab_visits_every_control_in_order_and_shows_where_it_is(window, title):
    window.document.edit(engines=16)  # its notices make their buttons late
    window.go_to(title)
    QApplication.processEvents()
    window.top_bar.device.setFocus()
    visited = []
    while window.focusWidget() not in visited:
        visited.append(control := window.focusWidget())
        area = control.rect()
        focused = control.grab(area).toImage()
        QTest.keyClick(control, Qt.Key.Key_Tab)
        assert control.grab(area).toImage() != focused, control.accessibleName() or control
    reachable = {control for control in controls_of(window) if control.isVisible() and control.isEnabled()}
    assert reachable - set(visited) <= set(window.side_bar.buttons.values())  # the arrows move among those
    parts = [window.top_bar, window.side_bar, window.page(title)]
    order = [next(parts.index(part) for part in parts if part.isAncestorOf(control)) for control in visited]
    assert order == sorted(order)
    if title == "Plan":
        remedy = window.plan_page.notice_area.findChild(QPushButton)
        assert visited.index(remedy) < visited.index(window.plan_page.overrides)


@pytest.mark.parametrize("title", PAGES)
def test_a_page_fits_the_smallest_screen_and_scrolls_on_a_smaller_one(qtbot, window, title):
    def scrolls():
        QApplication.processEvents()
        return any(
            bar.maximum() for bar in (window.stack.horizontalScrollBar(), window.stack.verticalScrollBar())
        )

    window.go_to(title)
    window.resize(1280, 640)  # with a title bar and a task bar
    assert (scrolls(), window.page(title).size()) == (False, window.stack.size())
    window.report(Notice("bad", "A long story. " * 60))
    window.resize(960, 480)  # 1920x1080 at 200%
    least = window.page(title).minimumSizeHint()
    assert scrolls() == (least.boundedTo(window.stack.size()) != least)
    assert (window.size().toTuple(), window.page(title).size().boundedTo(least)) == ((960, 480), least)


def test_the_edit_menu_works_on_the_text_in_focus(window):
    flags = window.plan_page.fitting.rows["extra_flags"]
    type_into(flags, "--seed 1")
    flags.editor.selectAll()
    command(window, "^Cut")
    assert (flags.editor.text(), QApplication.clipboard().text()) == ("", "--seed 1")


def test_the_manual_follows_its_links(window):
    command(window, "Manual")
    manual = window.menus.manual
    assert manual.text.toPlainText().startswith("The window")
    assert manual.contents.count() == len(manual_pages()) > 5
    manual.follow(QUrl("files.md#runs"))
    assert manual.text.toPlainText().startswith("Files")
    assert manual.text.verticalScrollBar().value() > 0
    manual.close()
