"""Whatever is disabled says why."""

import re
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QMenu, QPushButton, QScrollBar, QToolTip, QWidget

from edge_tuner import gui
from edge_tuner.gui.pages.table import PAGES
from edge_tuner.gui.widgets.building_blocks import as_tip, set_tip
from edge_tuner.gui.widgets.disabling import enable_unless, why_disabled
from tests.gui.test_run_page import start_a_long_run
from tests.support.window import PATIENCE_MS, pick


def disabled_controls(window):
    """Visits every page and opens every menu. A control inside a disabled one does not count."""
    for title in PAGES:
        window.go_to(title)
    for menu in window.findChildren(QMenu):
        menu.aboutToShow.emit()
    for widget in window.findChildren(QWidget):
        if isinstance(widget, QMenu):
            entries = [action for action in widget.actions() if not action.isEnabled()]
            assert widget.toolTipsVisible() or not entries
            yield from entries
        elif not (widget.isEnabled() or isinstance(widget, QScrollBar)) and widget.parent().isEnabled():
            yield widget


def reasons(window):
    """Checks every disabled control, and returns the reasons of the buttons and entries by their text."""
    found = {}
    for control in disabled_controls(window):
        text = control.text().replace("&", "") if hasattr(control, "text") else control.accessibleName()
        assert why_disabled(control).endswith((".", "…")), f"{text!r} does not say why it is disabled"
        assert control.toolTip() == as_tip(why_disabled(control)), text
        found[text] = why_disabled(control)
    return found


def test_every_disabled_control_says_why_whatever_the_project(qtbot, window, server):
    found = reasons(window)
    assert "only as a program" in found["Container…"]
    assert found["Undo"] == "There is no change to undo."
    with qtbot.waitSignal(window.document.reading, check_params_cb=lambda what: not what):
        window.document.attach((server.url,), "scripted", "chat")
    found = reasons(window)
    assert ("nothing to tune" in found["Tune"], "Undo" in found) == (True, False)
    pick(qtbot, window, window.top_bar.device, "Jetson Orin Nano")
    with qtbot.waitSignal(window.document.replaced):
        window.document.new_assistant()
    window.document.edit(rules="class")
    assert "Set Rules to Fitted" in reasons(window)["Cores"]


def test_every_disabled_control_says_why_during_a_run(qtbot, window):
    window.go_to("Run")
    window.document.edit(rate=20.0)
    start_a_long_run(qtbot, window)
    found = reasons(window)
    assert {found[text] for text in ("Serve…", "Tune")} == {"Wait for the run to end, or stop it."}
    assert "Stop the engines" in found["Probe again"]
    window.runner.stop_engines()
    qtbot.waitUntil(lambda: not window.runner.running, timeout=PATIENCE_MS)


def test_no_dialog_or_page_disables_a_control_without_a_reason():
    """It also covers the states that the walks above do not reach."""
    folder = Path(gui.__file__).parent
    disabled = {
        (path.name, name)
        for path in folder.rglob("*.py")
        for name in re.findall(r"([\w)\]]+)\.set(?:En|Dis)abled\b", path.read_text())
    }
    assert disabled == {("disabling.py", "control"), ("building_blocks.py", "bar")}  # an idle scroll bar


def test_a_click_shows_the_reason_and_the_usual_tip_comes_back(qtbot):
    control = QPushButton("Go")
    qtbot.addWidget(control)
    control.show()
    set_tip(control, "Goes.")
    enable_unless(control, "Not <b>yet</b>.")
    QTest.mouseClick(control, Qt.MouseButton.LeftButton)
    assert QToolTip.text() == "<p>Not &lt;b&gt;yet&lt;/b&gt;.</p>"
    QToolTip.hideText()
    qtbot.waitUntil(lambda: not QToolTip.isVisible())
    enable_unless(control, "Still not.")
    enable_unless(control, "")
    assert (control.isEnabled(), control.toolTip()) == (True, as_tip("Goes."))
