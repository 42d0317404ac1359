"""No widget outlives its window, and doing a thing again makes no more of them."""

import pytest
from PySide6.QtCore import QObject
from PySide6.QtWidgets import QDialog, QLabel, QMenu, QWidget

from edge_tuner.gui.dialogs.attaching import AttachDialog, open_attach_dialog
from edge_tuner.gui.pages.table import PAGES
from tests.support.builders import SPEECH
from tests.support.window import (
    PATIENCE_MS,
    click,
    close_windows,
    command,
    count_widgets,
    no_widget_leaks,
    run_to_the_end,
)


def assert_repeating_leaves_nothing(window, action):
    """The first time may make pages and rows that are then kept. Actions and timers count too."""
    action()
    count_widgets()
    objects_before = len(window.findChildren(QObject))
    with no_widget_leaks():
        action()
        action()
    assert len(window.findChildren(QObject)) <= objects_before


def test_the_check_catches_a_widget_that_was_never_shown(qapp):
    with pytest.raises(AssertionError, match="'QWidget': 1"), no_widget_leaks():
        forgotten = QWidget()
    assert not forgotten.isVisible()


def test_the_check_catches_a_hidden_child_of_a_window_that_stays(window):
    with pytest.raises(AssertionError, match="'QLabel': 1"), no_widget_leaks():
        QLabel(window).hide()


def test_a_closed_window_leaves_no_widget_of_any_page(open_app):
    with no_widget_leaks():
        window = open_app()
        for title in PAGES:
            window.go_to(title)
        close_windows([window])


def test_turning_the_pages_in_both_themes_leaves_nothing(window):
    def turn():
        for theme in ("dark", "light"):
            window.document.host_state.change_settings(theme=theme)
            for title in PAGES:
                window.go_to(title)

    assert_repeating_leaves_nothing(window, turn)


def test_opening_every_menu_leaves_nothing(window):
    def open_menus():
        for menu in window.findChildren(QMenu):
            menu.popup(window.pos())
            menu.close()

    assert_repeating_leaves_nothing(window, open_menus)


@pytest.mark.parametrize(
    "name", ["Serve", "Install an engine", "Manual", "Show the log", "About", "^Check devices…$"]
)
def test_opening_a_dialog_leaves_nothing(window, name):
    def open_and_close():
        command(window, name)
        (dialog,) = (dialog for dialog in window.findChildren(QDialog) if dialog.isVisible())
        dialog.reject()

    assert_repeating_leaves_nothing(window, open_and_close)


def test_the_attach_dialog_leaves_nothing(window):
    def open_and_close():
        open_attach_dialog(window, window.document)
        window.findChildren(AttachDialog)[-1].reject()

    assert_repeating_leaves_nothing(window, open_and_close)


def test_switching_models_leaves_nothing(qtbot, window):
    first_model = window.document.project.model

    def switch():
        for model in (SPEECH, first_model):
            with qtbot.waitSignal(window.document.changed):
                window.document.choose("", model=model)
            for title in ("Device", "Plan", "Playground"):
                window.go_to(title)

    assert_repeating_leaves_nothing(window, switch)


def test_a_run_and_a_prompt_leave_nothing(qtbot, window):
    window.document.edit(engines=1, requests=2, rate=50.0, input_tokens=8, output_tokens=2, max_tokens=2)

    def run_and_ask():
        run_to_the_end(qtbot, window)
        window.go_to("Playground")
        window.playground_page.view.composer.text.setPlainText("Hello")
        with qtbot.waitSignal(window.runner.answered, timeout=PATIENCE_MS):
            click(window.playground_page.view.composer.send)
        click(window.playground_page.view.composer.new_chat)

    assert_repeating_leaves_nothing(window, run_and_ask)
