"""Opens the window, and works it as a user would: with clicks, keys and answers to its dialogs."""

import gc
import re
import threading
import traceback
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest
from PySide6.QtCore import QEvent, QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QInputDialog, QMenu, QPushButton
from shiboken6 import isValid

from edge_tuner import gui
from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.main import open_window
from edge_tuner.machine.far.ssh_machine import SshMachine

PATIENCE_MS = 60_000

_GUI = Path(gui.__file__).parent


@pytest.fixture
def answers(monkeypatch):
    """What the user answers to the next dialogs, in order. A dialog that was not expected fails the test."""
    queued = []
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(queued.pop(0)), ""))
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(queued.pop(0)), ""))
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(queued.pop(0)))
    monkeypatch.setattr(QInputDialog, "getText", lambda *_, **__: (queued.pop(0), True))
    monkeypatch.setattr(questions, "ask", lambda *_: queued.pop(0))
    yield queued
    assert not queued


def count_widgets():
    """Counts every widget of the process by its class, hidden ones too, once pending deletions are done."""
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    # Qt makes a widget of its own for the desktop when it first needs one, and keeps it.
    ours = (widget for widget in QApplication.allWidgets() if widget.windowType().name != "Desktop")
    return Counter(type(widget).__name__ for widget in ours)


@contextmanager
def no_widget_leaks():
    """Fails if the block leaves more widgets of any class than it found."""
    before = count_widgets()
    yield
    leaked = count_widgets() - before
    assert not leaked, f"These widgets were left behind: {dict(leaked)}"


def close_windows(windows):
    for window in filter(isValid, reversed(windows)):
        window.release()
        window.deleteLater()


@contextmanager
def no_waiting_for_a_link():
    """Fails if the GUI thread connects to a far machine or calls one, even if the error is then caught."""
    waits = []

    def watched(method):
        def watching(*arguments, **keywords):
            stack = traceback.extract_stack()
            is_the_window = any(Path(frame.filename).is_relative_to(_GUI) for frame in stack)
            if is_the_window and threading.current_thread() is threading.main_thread():
                waits.append("".join(stack.format()[-12:]))
            return method(*arguments, **keywords)

        return watching

    with pytest.MonkeyPatch.context() as monkeypatch:
        for name in ("connect", "_call"):
            monkeypatch.setattr(SshMachine, name, watched(getattr(SshMachine, name)))
        yield
    assert not waits, f"The GUI thread waited for a link:\n{waits[0]}"


@pytest.fixture
def open_app(qtbot, answers):
    opened = []

    def open_app(project=None):
        opened.append(open_window(project))
        with qtbot.waitActive(opened[-1]):
            opened[-1].activateWindow()
        return opened[-1]

    with no_widget_leaks(), no_waiting_for_a_link():
        yield open_app
        close_windows(opened)
        gc.freeze()  # or a later test's thread could collect what is left of the window
        gc.enable()


@pytest.fixture
def window(open_app):
    """With two engines, which the example has only where there are two physical cores."""
    window = open_app()
    window.document.edit(engines=2)
    window.document.history.clear()
    return window


def click(button):
    assert button.isVisible()
    assert button.isEnabled()
    QTest.mouseClick(button, Qt.MouseButton.LeftButton)


def export(qtbot, window, start=None):
    """Presses the export button, or calls `start`, and waits until the files have been written."""
    start() if start else click(window.top_bar.export)
    qtbot.waitUntil(lambda: not window.exports.exporting, timeout=PATIENCE_MS)


def run_to_the_end(qtbot, window):
    click(window.top_bar.run)
    qtbot.waitUntil(lambda: not window.runner.running, timeout=PATIENCE_MS)
    page, live = window.run_page, window.runner.live
    qtbot.waitUntil(lambda: page.details.ended is live.ended and not page._timer.isActive())


def drop(window, *things, at=None):
    """Through the native window, so that Qt picks the widget as it does for a real drag."""
    data, at = QMimeData(), at or QPoint(600, 300)
    data.setUrls([QUrl(thing) if isinstance(thing, str) else QUrl.fromLocalFile(thing) for thing in things])
    actions = Qt.DropAction.MoveAction | Qt.DropAction.CopyAction
    rest = actions, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ShiftModifier
    try:
        entering = QDragEnterEvent(QPointF(at), *rest)
    except TypeError:  # older PySide6 takes only the QPoint that newer PySide6 deprecates
        entering = QDragEnterEvent(at, *rest)
    for event in (entering, QDropEvent(QPointF(at), *rest)):
        QApplication.sendEvent(window.windowHandle(), event)
        assert (event.isAccepted(), event.dropAction()) == (True, Qt.DropAction.CopyAction)


def click_text(parent, text):
    click(
        next(
            button
            for button in parent.findChildren(QPushButton)
            if button.text() == text and button.isVisible()
        )
    )


def command(window, text):
    """Chooses from the menu bar."""
    window.menus.recent.aboutToShow.emit()
    actions = (action for menu in window.menus.findChildren(QMenu) for action in menu.actions())
    (action,) = (action for action in actions if re.search(text, action.text().replace("&", "")))
    assert action.isEnabled()
    action.trigger()


def type_into(field, text):
    assert field.editor.isVisible()
    assert field.editor.isEnabled()
    field.editor.setFocus()
    field.editor.selectAll()
    QTest.keyClicks(field.editor, str(text))
    QTest.keyClick(field.editor, Qt.Key.Key_Return)


def enter(field, text):
    """Types at the end of what a field holds, and presses Return."""
    assert field.isVisible()
    QTest.keyClick(field, Qt.Key.Key_End, Qt.KeyboardModifier.ControlModifier)
    QTest.keyClicks(field, text)
    QTest.keyClick(field, Qt.Key.Key_Return)


def say(qtbot, window, text):
    """Sends a message in the Playground, and returns its turn once that has been answered."""
    view = window.playground_page.view
    with qtbot.waitSignal(window.runner.answered, timeout=PATIENCE_MS):
        enter(view.composer.text, text)
    return view.transcript.turns[-1]


def select(combo, text):
    assert combo.findText(text) >= 0
    combo.setCurrentIndex(combo.findText(text))


def choose_in(picker, text):
    picker.menu().aboutToShow.emit()
    (action,) = (action for action in picker.menu().actions() if action.text().startswith(text))
    action.trigger()


def pick(qtbot, window, picker, text):
    """Chooses from a menu of the top bar, and waits until that has been read."""
    with qtbot.waitSignal(window.document.reading, check_params_cb=lambda what: not what):
        choose_in(picker, text)


def said(notice_area):
    return " ".join(notice.text for notice in notice_area.notices)
