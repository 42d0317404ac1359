"""What gets the room in a small window, and that nothing moves under the pointer."""

import pytest
from PySide6.QtCore import QEvent, QPoint, QRect, Qt
from PySide6.QtGui import QHelpEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QSplitter, QToolTip

from edge_tuner.gui.shell.theme import colors
from edge_tuner.gui.widgets.building_blocks import ElidedLabel, as_tip, set_tip
from edge_tuner.gui.widgets.editors import ChoiceEditor, NumberEditor
from edge_tuner.gui.widgets.notices import Notice
from edge_tuner.gui.widgets.picker import Picker
from tests.support.window import click, click_text, run_to_the_end, said

LONG_TEXT = "The engine had a great deal to say about it. " * 6


def place_of(widget):
    for _ in range(4):  # Each level of layouts takes a turn of the event loop.
        QApplication.processEvents()
    return QRect(widget.mapTo(widget.window(), QPoint()), widget.size())


def rows_in_view(table):
    place_of(table)
    return table.viewport().height() // table.rowHeight(0)


@pytest.fixture
def page(qtbot, window):
    """The Run page after a simulated run, which has a notice."""
    window.document.edit(requests=10, rate=50.0, input_tokens=20, output_tokens=4)
    run_to_the_end(qtbot, window)
    return window.run_page


def test_a_banner_floats_over_the_page_and_escape_closes_it(window):
    page = window.plan_page
    before = place_of(page)
    window.report(Notice("bad", LONG_TEXT))
    banner = place_of(window.notice_area)
    assert (place_of(page), before.contains(banner)) == (before, True)
    assert not banner.intersects(place_of(page.class_table))
    assert window.notice_area.isAncestorOf(window.childAt(banner.center()))
    assert page.isAncestorOf(window.childAt(place_of(page.core_map).center()))
    QTest.keyClick(window.focusWidget(), Qt.Key.Key_Escape)
    assert not window.notice_area.isVisible()


def test_the_headline_charts_get_the_room_and_no_notice_moves_them(window, page):
    charts = page.charts
    before = [place_of(chart.plot) for chart in (charts.inflight, charts.ttfb)]
    assert window.size().toTuple() == (1280, 720)
    assert "not measurements" in said(page.notice_area)
    assert min(place.height() for place in before) >= 110
    assert (charts.third.isVisible(), charts.ttfb.plot.getAxis("bottom").isVisible()) == (False, True)

    window.report(Notice("caution", LONG_TEXT))
    for notices in ([], [Notice("caution", LONG_TEXT)], [Notice("bad", LONG_TEXT)]):
        page.notice_area.show_notices(notices)
        assert [place_of(chart.plot) for chart in (charts.inflight, charts.ttfb)] == before

    click(charts.fold_third)
    assert (charts.third.isVisible(), charts.ttfb.plot.getAxis("bottom").isVisible()) == (True, False)


def test_a_long_notice_unfolds_on_request_and_an_error_by_itself(page):
    line = page.notice_area
    line.show_notices([Notice("caution", "Short.")])
    assert not line.more.isVisible()
    line.show_notices([Notice("caution", LONG_TEXT)])
    assert not line.unfolded.isVisible()
    click(line.more)
    assert said(line.unfolded) == LONG_TEXT
    click(line.more)
    line.show_notices([Notice("bad", LONG_TEXT)])
    assert line.unfolded.isVisible()
    click_text(line, "Less")
    line.show_notices([Notice("bad", LONG_TEXT)])
    assert not line.unfolded.isVisible()


def test_a_larger_window_shows_more_requests_until_the_user_divides_it(window, page):
    table = page.details.requests.table
    window.resize(1440, 900)
    assert (rows_in_view(table) >= 7, page.charts.third.isVisible()) == (True, True)
    splitter = page.findChild(QSplitter)
    assert splitter.saveState().isEmpty()
    splitter.moveSplitter(300, 1)
    window.resize(1440, 920)
    assert rows_in_view(table) >= 10


def test_words_that_stand_for_a_number_fit_their_box(window):
    window.go_to("Tune")
    editors = [editor for editor in window.findChildren(NumberEditor) if editor.isVisible()]
    assert any(editor.specialValueText() for editor in editors)
    for editor in editors:
        room = place_of(editor.lineEdit()).width()
        assert editor.fontMetrics().horizontalAdvance(editor.specialValueText()) < room


def test_a_name_that_is_cut_off_is_whole_in_the_tooltip(qtbot, monkeypatch):
    name = "Meta-Llama-3.1-8B-Instruct-<b>abliterated</b>-Q4_K_M"
    tips = []
    monkeypatch.setattr(QToolTip, "showText", lambda _, text, *__: tips.append(text))
    line = ElidedLabel()
    line.setText(name)
    picker = Picker("Model", print)
    picker.show_value(name, "")
    for widget in (line, picker, ChoiceEditor({"long": name}, print)):
        qtbot.addWidget(widget)
        set_tip(widget, "What it is for.")
        widget.setFixedWidth(120)
        QApplication.sendEvent(widget, QHelpEvent(QEvent.Type.ToolTip, QPoint(), QPoint()))
    assert tips == [as_tip(name) + as_tip("What it is for.")] * 3


def test_at_most_one_menu_of_the_top_bar_looks_focused(window):
    bar = window.top_bar
    buttons = (bar.device, bar.model, bar.engine, bar.other_exports)

    def borders():
        return [one.grab().toImage().pixelColor(one.width() // 2, 0).name() for one in buttons]

    for menu_button in buttons:
        menu_button.setAttribute(Qt.WidgetAttribute.WA_UnderMouse)  # as it stays while a menu has the pointer
        menu_button.menu().aboutToHide.emit()
        assert not menu_button.focusPolicy() & Qt.FocusPolicy.ClickFocus
    assert borders() == [colors().outline] * 4
    bar.model.setFocus(Qt.FocusReason.TabFocusReason)
    assert borders().count(colors().link) == 1
