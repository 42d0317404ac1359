from threading import Event

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QFontMetrics
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QPushButton

from edge_tuner.gui.commands import fixes
from edge_tuner.gui.pages.table import PAGES
from edge_tuner.gui.shell.theme import TEXT_PX, colors, sized_font
from edge_tuner.gui.widgets.notices import Notice
from tests.support.builders import write_gguf
from tests.support.processes import write_fake_vllm
from tests.support.window import click_text, command, export, pick, run_to_the_end, said


def offered(notices):
    return [offer.text for message in notices.notices for offer in message.actions]


def simulate(qtbot, window):
    window.document.edit(requests=2, rate=50, output_tokens=2)
    run_to_the_end(qtbot, window)


def test_a_simulated_run_offers_to_install_an_engine(qtbot, window, monkeypatch):
    opened = []
    monkeypatch.setattr(fixes, "open_installer", lambda _, document: opened.append(document))
    simulate(qtbot, window)
    click_text(window.run_page.notice_area, "Install an engine…")
    assert opened == [window.document]
    pick(qtbot, window, window.top_bar.device, "DGX Spark")  # which can only be simulated
    qtbot.waitUntil(lambda: not offered(window.run_page.notice_area))


def test_a_simulated_run_offers_the_engine_that_is_here(qtbot, open_app, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGE_TUNER_VLLM", str(write_fake_vllm(tmp_path)))
    window = open_app()
    simulate(qtbot, window)
    click_text(window.run_page.notice_area, "Use vLLM")
    qtbot.waitUntil(lambda: window.top_bar.engine.value == "vLLM")
    qtbot.waitUntil(lambda: not window.document.setup.needs_inspection, timeout=30_000)


def test_an_export_says_where_an_engine_is_that_the_path_lacks(
    qtbot, open_app, answers, tmp_path, monkeypatch
):
    (folder := tmp_path / "private").mkdir()
    monkeypatch.setenv("EDGE_TUNER_VLLM", str(write_fake_vllm(folder)))
    window = open_app()
    window.document.edit(engines=1)
    for path, needs_advice in ((tmp_path, True), (folder, False)):
        monkeypatch.setenv("PATH", str(path))
        answers.append(tmp_path / f"{path.name}.yaml")
        export(qtbot, window)
        assert (f"add {folder} to that" in said(window.notice_area)) == needs_advice


def test_an_export_does_not_start_among_the_models(qtbot, window, answers, tmp_path, monkeypatch):
    models, exports, starts = tmp_path / "models", tmp_path / "exports", []
    models.mkdir()
    answers.append(write_gguf(models / "m.gguf"))
    pick(qtbot, window, window.top_bar.model, "From a GGUF")
    exports.mkdir()
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *a: starts.append(a[2]) or str(exports))
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *a: starts.append(a[2]) or ("", ""))
    export(qtbot, window)
    command(window, "Save as")
    assert starts[0] != str(models)
    assert starts[1] == str(exports / "project.edgetuner")


@pytest.mark.parametrize(("tone", "stays"), [("good", False), ("bad", True)])
def test_only_good_news_is_left_behind_with_the_page(window, tone, stays):
    window.report(Notice(tone, "News."))
    window.go_to("Plan")
    assert window.notice_area.isVisible()
    window.go_to("Device")
    assert window.notice_area.isVisible() == stays


def test_a_page_chosen_by_its_keys_gives_no_control_the_focus(window):
    window.plan_page.overrides.setFocus()
    QTest.keyClick(window, Qt.Key.Key_1, Qt.KeyboardModifier.ControlModifier)
    assert window.focusWidget() is window.side_bar.buttons["Device"]


def test_a_first_window_leaves_room_for_its_frame(window, monkeypatch):
    monkeypatch.setattr(type(window.screen()), "availableSize", lambda _: window.frameSize())
    window.placement.fit_screen()
    assert window.isMaximized()


def test_no_button_is_narrower_than_its_text(qtbot, window):
    simulate(qtbot, window)
    for title in PAGES:
        window.go_to(title)
        QApplication.processEvents()
        entry = window.side_bar.buttons[title]
        assert entry.width() - 22 >= QFontMetrics(sized_font(TEXT_PX, bold=True)).horizontalAdvance(title)
        buttons = [button for button in window.page(title).findChildren(QPushButton) if button.isVisible()]
        assert [button.text() for button in buttons if button.width() < button.sizeHint().width()] == []


def test_the_arrow_of_a_title_follows_its_text(qtbot, window):
    simulate(qtbot, window)
    choice = window.run_page.charts.choice
    spare = set()
    for index in range(choice.count()):
        choice.setCurrentIndex(index)
        spare.add(choice.sizeHint().width() - choice.fontMetrics().horizontalAdvance(choice.currentText()))
    assert (choice.count() > 3, len(spare)) == (True, 1)


@pytest.mark.parametrize("theme", ["Light", "Dark"])
def test_an_engine_s_name_and_a_link_can_be_read(window, theme):
    def luminance(color):
        channels = (((value + 0.055) / 1.055) ** 2.4 for value in color.getRgbF()[:3])
        return 0.05 + sum(
            weight * channel for weight, channel in zip((0.2126, 0.7152, 0.0722), channels, strict=True)
        )

    command(window, f"{theme} theme")
    palette = QApplication.palette()
    for color in (palette.link().color(), *map(colors().engine_text, range(len(colors().engines)))):
        darker, lighter = sorted(map(luminance, (color, palette.base().color())))
        assert lighter / darker >= 4.5, color.name()  # WCAG's contrast for text


def test_only_a_long_wait_is_announced_and_it_can_be_cancelled(qtbot, window):
    over, taken = Event(), []
    window.document.read("a large file", over.wait, taken.append)
    assert not window.notice_area.isVisible()
    qtbot.waitUntil(lambda: said(window.notice_area) == "Reading a large file…")
    click_text(window.notice_area, "Cancel")
    over.set()
    assert (window.notice_area.isVisible(), taken) == (False, [])
